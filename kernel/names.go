package kernel

import (
	"regexp"
	"slices"
	"strings"
)

// keywords are those of C up to C23 and of C++ up to C++20, which a GPU's compiler reads.
var keywords = strings.Fields(`
	alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
	char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
	constinit continue decltype default delete do double dynamic_cast else enum explicit export
	extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
	nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
	return short signed sizeof static static_assert static_cast struct switch template this
	thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
	virtual void volatile wchar_t while xor xor_eq`)

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

	// predefined matches the types of the generated fields, and the macros that the prelude's headers
	// and NVRTC define without arguments.
	predefined = regexp.MustCompile(`^(u?int(8|16|32|64)_t` +
		`|NULL|NAN|INFINITY|HUGE_VAL[FL]?|MATH_ERR(NO|EXCEPT)|math_errhandling|DECIMAL_DIG|CHAR_BIT` +
		`|EXIT_(SUCCESS|FAILURE)|(RAND|MB_CUR|MB_LEN)_MAX|(FLT|DBL|LDBL|FP)_[A-Z0-9_]+` +
		`|M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)` +
		`|(U?INT(_LEAST|_FAST)?(8|16|32|64|MAX|PTR)?|[SUW]?CHAR|U?SHRT|U?L?LONG|PTRDIFF|SIG_ATOMIC|SIZE|WINT)_(MIN|MAX)` +
		`|(cuda|CU|CUDA|CUDART|NV)_[A-Z0-9_]+|cuda[A-Z]\w+)$`)
)

const maxNameLength = 255

// CheckName returns a [*NameError] unless name can be a field of ff_item on every device.
// [New] also checks names against each other.
func CheckName(name string) error {
	var reason string
	switch {
	case !identifier.MatchString(name):
		reason = "is not a C identifier: use letters, digits and _, and start with a letter"
	case len(name) > maxNameLength:
		reason = "is longer than 255 characters"
	case slices.Contains(keywords, name):
		reason = "is reserved: it is a keyword of C or C++"
	case name[0] == '_' || strings.Contains(name, "__"):
		reason = "is reserved: C and C++ keep names that start with _ or hold __"
	case name == "index":
		reason = "is reserved: it.index is the item's number"
	case strings.HasPrefix(name, "ff_") || strings.HasPrefix(name, "FF_"):
		reason = "is reserved: names that start with ff_ or FF_ are fanfold's"
	case predefined.MatchString(name):
		reason = "is reserved: the compiler defines it as a macro or a type"
	default:
		return nil
	}
	return &NameError{Name: name, Reason: reason}
}
