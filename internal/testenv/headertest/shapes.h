// What claims can say of a function's type.
#include <cstddef>
#include <cstdint>
#include <type_traits>

template <class R, class... A> constexpr int arity(R (*)(A...)) { return sizeof...(A); }

template <class T> constexpr bool isWord = std::is_integral_v<T> || std::is_enum_v<T> || std::is_pointer_v<T>;

template <class R, class... A> constexpr bool takesWords(R (*)(A...)) { return isWord<R> && (isWord<A> && ...); }

// The size of the word that a parameter points to, or 0 if it is anything else.
template <class T> constexpr size_t pointee() {
  using P = std::remove_pointer_t<T>;
  if constexpr (std::is_pointer_v<T> && isWord<P>) return sizeof(P);
  else return 0;
}

template <class Ours, class Theirs> constexpr bool sameWidth =
    sizeof(Ours) == sizeof(Theirs) && isWord<Ours> == isWord<Theirs> && (!pointee<Theirs>() || pointee<Ours>() == pointee<Theirs>());

template <class R, class... Ours, class... Theirs> constexpr bool sameShape(void (*)(Ours...), R (*)(Theirs...)) {
  if constexpr (sizeof...(Ours) == sizeof...(Theirs)) return (sameWidth<Ours, Theirs> && ...);
  else return false;
}
