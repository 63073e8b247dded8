// Splits PTX into words, strings and punctuation.
#pragma once
#include <cstring>

#include "ptx.h"

namespace standin::ptx {

class Lexer {
 public:
  explicit Lexer(const char *text) : rest(text) { next(); }

  std::string token;  // empty at the end
  uint32_t line = 1;

  [[noreturn]] void fail(const std::string &why) const {
    throw Error{CUDA_ERROR_INVALID_PTX, "PTX line " + std::to_string(line) + ": " + why};
  }

  std::string take() {
    if (token.empty()) fail("unexpected end");
    std::string taken = std::move(token);
    next();
    return taken;
  }

  bool accept(const char *expected) {
    if (token != expected) return false;
    next();
    return true;
  }

  void expect(const char *expected) {
    if (!accept(expected)) fail(std::string("expected ") + expected + ", found \"" + token + "\"");
  }

  void skipLine() {
    for (uint32_t start = line; line == start && !token.empty();) next();
  }

  void skipPast(const char *end) {
    while (take() != end) {}
  }

  bool atNumber() const { return token == "-" || isdigit(token[0]); }

  // Reads an integer, or the bits of a float written in hexadecimal (0f... or 0d...).
  uint64_t number() {
    bool negative = accept("-"), floating = token.size() > 2 && token[0] == '0' && strchr("fFdD", token[1]);
    char *end;
    uint64_t value = strtoull(token.c_str() + 2 * floating, &end, floating ? 16 : 0);
    if (!isdigit(token[0]) || (*end && strcmp(end, "U") != 0)) fail("expected a number, found \"" + token + "\"");
    if (negative) value = floating ? value ^ uint64_t(1) << (token.size() > 10 ? 63 : 31) : -value;
    next();
    return value;
  }

 private:
  const char *rest;

  static bool inWord(char c) { return isalnum(uint8_t(c)) || c == '_' || c == '$' || c == '%' || c == '.'; }

  void skipBlank() {
    for (bool comment = false; *rest; rest++) {
      if (*rest == '\n') line++;
      if (!strncmp(rest, comment ? "*/" : "/*", 2)) comment = !comment, rest++;
      else if (comment || isspace(uint8_t(*rest))) continue;
      else if (!strncmp(rest, "//", 2)) rest += strcspn(rest, "\n") - 1;
      else return;
    }
  }

  void next() {
    skipBlank();
    const char *start = rest;
    if (*rest == '"') {
      rest += 1 + strcspn(rest + 1, "\"\n");
      rest += *rest == '"';
    } else if (inWord(*rest)) {
      // Directives may touch, as in ".reg.b32"; an opcode keeps its modifiers.
      for (rest++; inWord(*rest) && !(*start == '.' && *rest == '.');) rest++;
    } else if (*rest) {
      rest++;
    }
    token.assign(start, rest);
  }
};

}  // namespace standin::ptx
