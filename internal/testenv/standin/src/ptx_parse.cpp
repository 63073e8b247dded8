// Turns PTX text into decoded functions, with every name resolved.
#include "ptx_lexer.h"
#include "ptx_opcode.h"

namespace standin::ptx {
namespace {

constexpr uint32_t newestTarget = 75, staticSharedLimit = 48 << 10, parameterLimit = 4096;

struct Symbol {
  Operand operand;
  uint32_t size = 0;
};

struct Declaration {
  std::string name;
  uint64_t alignment = 0, element = 0, size = 0;
};

Slot place(uint32_t &used, const Declaration &d) {
  uint32_t offset = (used + d.alignment - 1) / d.alignment * d.alignment;
  used = offset + d.size;
  return {offset, uint32_t(d.size)};
}

class Parser : Lexer {
 public:
  Parser(const char *text, Memory &memory) : Lexer(text), memory(memory) {}

  std::shared_ptr<Module> parseModule() {
    declareSpecialRegisters();
    if (token != ".version") fail("expected .version");
    while (!token.empty()) parseTopLevel();
    for (auto &[name, f] : module->functions)
      for (const Call &call : f.calls) checkCall(call);
    return module;
  }

 private:
  Memory &memory;
  std::shared_ptr<Module> module = std::make_shared<Module>();
  std::vector<std::map<std::string, Symbol>> scopes{1};
  std::map<std::string, Declaration> moduleShared;  // placed when first used
  uint32_t sharedOfCallees = 0;

  // Of the function being parsed.
  Function *function = nullptr;
  std::map<std::string, uint32_t> labels, tableNames;
  std::vector<std::pair<size_t, std::string>> branches;
  std::vector<std::vector<std::string>> tables;

  void declareSpecialRegisters() {
    const char *names[] = {"%tid.x", "%tid.y", "%tid.z", "%ntid.x", "%ntid.y", "%ntid.z", "%ctaid.x", "%ctaid.y",
                           "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid", "%warpid", "%lanemask_eq",
                           "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge"};
    uint32_t reg = TidX;
    for (const char *name : names) scopes[0][name] = {{reg++}};
    scopes[0]["_"] = {{Sink}};
    scopes[0]["WARP_SZ"] = {{Zero, 32}};
  }

  void parseTopLevel() {
    if (token == ".version" || token == ".address_size" || token == ".file") return skipLine();
    if (accept(".target")) {
      if (token.compare(0, 3, "sm_") || unsigned(atoi(token.c_str() + 3)) > newestTarget) fail("this GPU cannot run " + token);
      return skipLine();
    }
    if (accept(".section")) return skipPast("}");
    if (accept(".pragma")) return skipPast(";");
    bool external = accept(".extern");
    if (accept(".visible") || accept(".weak") || accept(".common")) return;
    if (token == ".entry" || token == ".func") return parseFunction();
    if (accept(".global") || accept(".const")) return parseVariable();
    if (!accept(".shared")) fail("unknown directive \"" + token + "\"");
    Declaration d = parseDeclaration();
    if (external) scopes[0][d.name] = {{DynamicShared}};
    else moduleShared[d.name] = d;
    expect(";");
  }

  Declaration parseDeclaration() {
    Declaration d;
    uint64_t lanes = 1;
    while (token[0] == '.') {
      std::string word = take().substr(1);
      Type type;
      if (word == "align") d.alignment = std::max(d.alignment, number());
      else if (word == "v2" || word == "v4") lanes = word[1] - '0';
      else if (decodeType(word, type)) d.element = (type.bits + 7) / 8;
      else fail("unknown attribute ." + word);
    }
    if (!d.element) fail("a declaration has no type");
    d.size = d.element * lanes;
    d.alignment = std::max(d.alignment, d.size);
    d.name = take();
    for (; accept("["); expect("]")) d.size *= token == "]" ? 0 : number();
    return d;
  }

  void parseVariable() {
    Declaration d = parseDeclaration();
    Region region = module->variables[d.name] = memory.allocate(std::max<uint64_t>(d.size, 1));
    memset(region.bytes, 0, region.size);
    scopes[0][d.name] = {{Zero, region.base}};
    if (accept("=")) {
      for (uint64_t offset = 0; token != ";";) {
        if (accept("{") || accept("}") || accept(",") || accept("generic") || accept("(")) continue;
        uint64_t value = parseOperand().constant;
        if (accept(")") && accept("+")) value += number();
        if (offset + d.element > d.size) fail("too many values for " + d.name);
        memcpy(region.bytes + offset, &value, d.element);
        offset += d.element;
      }
    }
    expect(";");
  }

  std::vector<Declaration> parseParameters() {
    std::vector<Declaration> list;
    if (!accept("(")) return list;
    while (!accept(")")) {
      if (!list.empty()) expect(",");
      expect(".param");
      list.push_back(parseDeclaration());
    }
    return list;
  }

  Slot declareLocal(const Declaration &d) {
    Slot slot = place(function->frameBytes, d);
    scopes.back()[d.name] = {{FrameBase, slot.offset}, slot.size};
    return slot;
  }

  // Each kernel lays out its own shared memory, after that of the functions that it may call.
  Operand declareShared(const Declaration &d, size_t scope) {
    Operand address{Zero, place(function->sharedBytes, d).offset};
    if (!function->kernel) sharedOfCallees = function->sharedBytes;
    if (function->sharedBytes > staticSharedLimit) fail(function->name + " uses too much shared memory");
    return (scopes[scope][d.name] = {address}).operand;
  }

  void parseFunction() {
    bool kernel = take() == ".entry";
    auto results = parseParameters();
    std::string name = take();
    auto parameters = parseParameters();
    function = &module->functions[name];
    if (function->defined) fail(name + " is defined twice");
    function->name = name;
    function->kernel = kernel;
    function->sharedBytes = sharedOfCallees;
    parseTuning();
    if (accept(";")) return;

    scopes.emplace_back();
    for (auto &d : results) function->results.push_back(declareLocal(d));
    for (auto &d : parameters) {
      function->parameters.push_back(kernel ? place(function->parameterBytes, d) : declareLocal(d));
      if (kernel) scopes.back()[d.name] = {{Zero, kernelParameters + function->parameters.back().offset}};
    }
    if (function->parameterBytes > parameterLimit) fail(name + " takes more than 4096 bytes of parameters");
    expect("{");
    while (scopes.size() > 1) parseStatement();
    function->code.emplace_back().op = Op::Return;
    function->defined = true;
    resolveLabels();
    if (!kernel) spreadSharedToKernels();
  }

  // A function may be defined after the kernels that call it, so its shared memory starts past theirs.
  void spreadSharedToKernels() {
    for (auto &[name, f] : module->functions) f.sharedBytes = std::max(f.sharedBytes, sharedOfCallees);
  }

  uint32_t largestShared() const {
    uint32_t bytes = 0;
    for (auto &[name, f] : module->functions) bytes = std::max(bytes, f.sharedBytes);
    return bytes;
  }

  void parseTuning() {
    if (!function->kernel) function->sharedBytes = largestShared();
    while (token[0] == '.') {
      std::string directive = take();
      uint64_t product = 1;
      while (atNumber()) product *= number(), accept(",");
      if (directive == ".maxntid" || directive == ".reqntid") function->maxThreads = std::min<uint64_t>(product, 1024);
    }
  }

  void resolveLabels() {
    auto resolve = [&](const std::string &label) {
      if (!labels.count(label)) fail("unknown label " + label);
      return labels[label];
    };
    for (auto &[index, label] : branches) function->code[index].target = resolve(label);
    for (auto &table : tables) {
      function->branchTables.emplace_back();
      for (auto &label : table) function->branchTables.back().push_back(resolve(label));
    }
    labels.clear(), branches.clear(), tables.clear(), tableNames.clear();
  }

  void checkCall(const Call &call) {
    const Function &f = *call.callee;
    if (!f.defined) fail("unresolved function " + f.name);
    auto sameSizes = [](const std::vector<Slot> &a, const std::vector<Slot> &b) {
      return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Slot x, Slot y) { return x.size == y.size; });
    };
    if (!sameSizes(call.arguments, f.parameters) || !sameSizes(call.results, f.results)) fail("a call does not match " + f.name);
  }

  void parseStatement() {
    if (accept("{")) return (void)scopes.emplace_back();
    if (accept("}")) return scopes.pop_back();
    if (accept(";")) return;
    if (token == ".loc") return skipLine();
    if (accept(".pragma")) return skipPast(";");
    if (accept(".reg")) return parseRegisters();
    if (accept(".local") || accept(".param")) return (void)declareLocal(parseDeclaration());
    if (accept(".shared")) return (void)declareShared(parseDeclaration(), scopes.size() - 1);

    Instruction in;
    in.line = line;
    if (accept("@")) in.guard = parseOperand();
    std::string word = take();
    if (accept(":")) return parseLabel(word);
    if (!decodeOpcode(word, in)) fail("unknown instruction " + word);
    parseOperands(word, in);
    expect(";");
    function->code.push_back(in);
  }

  void parseLabel(const std::string &name) {
    labels[name] = function->code.size();
    if (!accept(".branchtargets")) return;
    tableNames[name] = tables.size();
    tables.emplace_back();
    do tables.back().push_back(take());
    while (accept(","));
  }

  void parseRegisters() {
    std::string name = parseDeclaration().name;
    for (;; name = take()) {
      if (accept("<")) {
        for (uint64_t i = 0, n = number(); i < n; i++) scopes.back()[name + std::to_string(i)] = {{function->registers++}};
        expect(">");
      } else {
        scopes.back()[name] = {{function->registers++}};
      }
      if (!accept(",")) return;
    }
  }

  Symbol parseSymbol() {
    std::string name = take();
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
      if (auto found = scope->find(name); found != scope->end()) return found->second;
    if (!function || !moduleShared.count(name)) fail("unknown name " + name);
    return {declareShared(moduleShared[name], function->kernel ? 1 : 0)};
  }

  Operand parseOperand() {
    bool bracketed = accept("["), negated = accept("!");
    Operand operand = atNumber() ? Operand{Zero, number()} : parseSymbol().operand;
    operand.constant += negated;
    if (accept("+") || token == "-") operand.constant += number();
    if (bracketed) expect("]");
    return operand;
  }

  void parseOperands(const std::string &opcode, Instruction &in) {
    if (in.op == Op::Call) return parseCall(in);
    if (in.op == Op::Branch) return (void)branches.emplace_back(function->code.size(), take());
    if (in.op == Op::BranchIndexed) {
      in.operands[0] = parseOperand();
      expect(",");
      if (!tableNames.count(token)) fail("unknown branch table " + token);
      in.target = tableNames[take()];
      return;
    }
    size_t n = 0;
    auto push = [&](Operand operand) {
      if (n == std::size(in.operands)) fail("too many operands for " + opcode);
      in.operands[n++] = operand;
    };
    if (opcode.compare(0, 4, "red.") == 0) push({Sink});  // an atomic without a result
    for (bool more = token != ";"; more; more = accept(",")) {
      if (!accept("{")) {
        push(parseOperand());
        if (accept("|")) in.second = parseOperand().reg;
        continue;
      }
      size_t first = n;
      do push(parseOperand());
      while (accept(","));
      expect("}");
      if (in.op == Op::Move) in.op = first ? Op::Pack : Op::Unpack, in.count = n - first;
      if (in.count != n - first) fail("wrong vector length for " + opcode);
    }
    if (opcode.compare(0, 5, "cvta.") == 0) {
      uint64_t window = in.space == Space::Shared ? sharedWindow : in.space == Space::Local ? localWindow : 0;
      in.operands[1].constant += opcode.compare(0, 8, "cvta.to.") == 0 ? -window : window;
    }
    if (in.op == Op::Barrier && n != (in.mode == Mode::None ? 1 : 3)) fail("unknown instruction " + opcode + " with a thread count");
    if (hasResult(in) && in.operands[0].reg != Sink && in.operands[0].reg < FirstFreeRegister)
      fail(opcode + " needs a register for its result");
  }

  static bool hasResult(const Instruction &in) {
    for (Op op : {Op::Nop, Op::Store, Op::Return, Op::Exit, Op::Trap, Op::Barrier, Op::WarpBarrier})
      if (in.op == op) return false;
    return true;
  }

  std::vector<Slot> parseCallSlots() {
    std::vector<Slot> slots;
    for (; !accept(")"); accept(",")) {
      Symbol symbol = parseSymbol();
      if (symbol.operand.reg != FrameBase) fail("a call's operands must be parameters");
      slots.push_back({uint32_t(symbol.operand.constant), symbol.size});
    }
    return slots;
  }

  void parseCall(Instruction &in) {
    Call call;
    if (accept("(")) call.results = parseCallSlots(), expect(",");
    std::string name = take();
    if (!module->functions.count(name)) fail("unknown instruction: indirect or undeclared call of " + name);
    call.callee = &module->functions[name];
    if (accept(",")) expect("("), call.arguments = parseCallSlots();
    if (name == "__assertfail") {
      in.op = Op::AssertFail;
      return;
    }
    in.target = function->calls.size();
    function->calls.push_back(call);
  }
};

}  // namespace

std::shared_ptr<Module> parse(const char *text, Memory &memory) { return Parser(text, memory).parseModule(); }

}  // namespace standin::ptx
