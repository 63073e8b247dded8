// A stand-in for libnccl.so.2, for tests. It checks how NCCL is called and says nothing of NCCL.
//
// Ranks, in one process or several, meet in a directory that the unique id names. Each posts what
// it sends as a file. Work reaches its stream only once ncclCommGetAsyncError has been polled, as
// the caller of a non-blocking communicator must, and then holds the stream until its peers answer
// or the communicator is aborted. Ranks are combined from the last to the first, so that a test
// notices NCCL where rank order was promised.
//
// It refuses two things that NCCL lets pass at a price. NCCL keeps a non-blocking group's state in
// the storage of the calling thread, so a communicator must have a thread of its own. And it puts
// back the thread's GPU after a call, which makes a context on GPU 0 if the thread had none.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "standin.h"

extern "C" CUresult cuCtxPushCurrent_v2(CUcontext), cuCtxPopCurrent_v2(CUcontext *);

using std::string;
using std::to_string;

enum { Success, CudaError, SystemError, InternalError, InvalidArgument, InvalidUsage, RemoteError, InProgress };
enum Fault { None, Hang, FailLater, FailNow, Block, SlowRelease }; // mirrors nccltest.Fault
enum Kind { AllReduce, Reduce, ReduceScatter, AllGather, Broadcast, Send, Recv };

struct Id { char directory[128]; };
struct Config { size_t size; unsigned magic, version; int blocking; };

struct Call {
    Kind kind;
    uint64_t src, dst;
    size_t count;
    int type, op, root;
    CUstream stream;
    string name;
    bool posted;
};

struct Comm {
    string directory;
    int size, rank, gpu;
    CUcontext context;
    long thread = syscall(SYS_gettid);
    int failure = Success;
    bool joined = false, polled = false, aborted = false;
    std::map<string, int> sequence;
    std::deque<Call> waiting, running;
};

// The driver takes this mutex, in a step, while it holds its own. So never call it under this one.
static std::mutex mutex;
static std::map<Comm *, std::shared_ptr<Comm>> live;
static int fault, callCount, abortCount, strayCount;
static thread_local int groupDepth;
static thread_local bool groupUsed;
#define LOCK std::lock_guard<std::mutex> lock(mutex)

static bool onItsThread(const Comm &c) { return c.thread == syscall(SYS_gettid); }

static void requireContext() {
    CUcontext context = 0;
    cuCtxGetCurrent(&context);
    LOCK;
    strayCount += !context;
}

static void waitOut(Fault f) {
    for (;; usleep(1000)) {
        LOCK;
        if (fault != f) return;
    }
}

static char *memory(const Comm &c, uint64_t address, size_t bytes) {
    CUdevice owner;
    void *p = standinResolve(address, bytes, &owner);
    return p && owner == c.gpu ? (char *)p : nullptr;
}

static void post(const Comm &c, const string &name, const string &data) {
    string path = c.directory + "/" + name;
    std::ofstream(path + ".new", std::ios::binary) << data;
    rename((path + ".new").c_str(), path.c_str());
}

static bool fetch(const Comm &c, const string &name, string &data) {
    std::ifstream file(c.directory + "/" + name, std::ios::binary);
    if (!file) return false;
    std::ostringstream text;
    text << file.rdbuf();
    data = text.str();
    return true;
}

static size_t sizeOf(int type) {
    static const size_t sizes[] = {1, 1, 4, 4, 8, 8, 0, 4, 8};
    return type >= 0 && type < 9 ? sizes[type] : 0;
}

template <class T> static void combine(string &into, const string &from, int op) {
    T *a = (T *)into.data();
    const T *b = (const T *)from.data();
    for (size_t i = 0; i < into.size() / sizeof(T); i++)
        a[i] = op == 0 ? a[i] + b[i] : op == 1 ? a[i] * b[i] : op == 2 ? std::max(a[i], b[i]) : std::min(a[i], b[i]);
}

static void (*const combiners[])(string &, const string &, int) = {
    combine<int8_t>, combine<uint8_t>, combine<int32_t>, combine<uint32_t>, combine<int64_t>,
    combine<uint64_t>, nullptr, combine<float>, combine<double>};

// What all ranks of a call must agree on. It leads each posted file.
static string signature(const Call &k) {
    char text[65];
    snprintf(text, sizeof text, "%8d%32zu%8d%8d%8d", k.kind == Recv ? Send : k.kind, k.count, k.type, k.op, k.root);
    return text;
}

static int postCall(Comm &c, Call &k) {
    size_t bytes = k.count * sizeOf(k.type) * (k.kind == ReduceScatter ? c.size : 1);
    if (k.kind == Broadcast && c.rank != k.root) bytes = 0;
    const char *from = bytes ? memory(c, k.src, bytes) : "";
    if (!from) return CudaError;
    string data(from, bytes);
    post(c, k.kind == Send ? k.name : k.name + "." + to_string(c.rank), signature(k) + data);
    return Success;
}

static int finishCall(Comm &c, Call &k) {
    if (k.kind == Send) return Success;
    std::vector<string> parts(k.kind == Recv ? 1 : c.size);
    for (size_t r = 0; r < parts.size(); r++) {
        if (!fetch(c, k.kind == Recv ? k.name : k.name + "." + to_string(r), parts[r])) return InProgress;
        if (parts[r].substr(0, 64) != signature(k)) return InvalidUsage;
        parts[r].erase(0, 64);
    }
    string out;
    if (k.kind == Reduce && c.rank != k.root) return Success;
    if (k.kind <= ReduceScatter) {
        out = parts.back();
        for (int r = c.size - 2; r >= 0; r--) combiners[k.type](out, parts[r], k.op);
        if (k.kind == ReduceScatter) out = out.substr(out.size() / c.size * c.rank, out.size() / c.size);
    } else {
        for (auto &part : parts) out += part;
    }
    if (out.empty()) return Success;
    char *to = memory(c, k.dst, out.size());
    if (!to) return CudaError;
    memcpy(to, out.data(), out.size());
    return Success;
}

static int exchange(Comm &c) {
    if (fault == Hang) return InProgress;
    if (fault == FailLater) return RemoteError;
    for (auto &k : c.running) {
        if (k.posted || k.kind == Recv) continue;
        if (int result = postCall(c, k)) return result;
        k.posted = true;
    }
    for (; !c.running.empty(); c.running.pop_front())
        if (int result = finishCall(c, c.running.front())) return result;
    return Success;
}

// The kernel. After a failure it spins until the abort, as NCCL's may.
static CUresult step(void *argument) {
    LOCK;
    auto *held = (std::shared_ptr<Comm> *)argument;
    Comm &c = **held;
    if (!c.aborted) {
        int result = c.failure ? c.failure : exchange(c);
        if (result != InProgress) c.failure = result;
        if (result != Success) return CUDA_ERROR_NOT_READY;
    }
    delete held;
    return CUDA_SUCCESS;
}

static int join(Comm &c) {
    for (int r = 0; r < c.size; r++) {
        string place;
        if (fault == Hang || !fetch(c, "rank." + to_string(r), place)) return InProgress;
        if (r != c.rank && place == to_string(getpid()) + "." + to_string(c.gpu))
            return c.failure = InvalidUsage; // two ranks on a GPU
    }
    c.joined = true;
    return Success;
}

static int enqueue(Comm *c, Call k, int peer = -1) {
    LOCK;
    if (!live.count(c) || !sizeOf(k.type) || k.op < 0 || k.op > 3 || k.root < 0 || k.root >= c->size || peer >= c->size)
        return InvalidArgument;
    if (!c->joined || c->failure || !groupDepth || !onItsThread(*c)) return InvalidUsage;
    if (fault == FailNow) return InternalError;
    // NCCL allows buffers to overlap only in the in-place layout of each collective.
    size_t part = k.count * sizeOf(k.type);
    size_t in = part * (k.kind == ReduceScatter ? c->size : 1), out = part * (k.kind == AllGather ? c->size : 1);
    if (k.src && k.dst && k.src < k.dst + out && k.dst < k.src + in &&
        k.src + (k.kind == ReduceScatter ? part * c->rank : 0) != k.dst + (k.kind == AllGather ? part * c->rank : 0))
        return InvalidArgument;
    string channel = k.kind == Send ? to_string(c->rank) + "to" + to_string(peer)
                   : k.kind == Recv ? to_string(peer) + "to" + to_string(c->rank) : "all";
    k.name = channel + "." + to_string(c->sequence[channel + (k.kind == Recv ? "<" : ">")]++);
    c->waiting.push_back(k);
    c->polled = false;
    callCount++;
    groupUsed = true;
    return Success;
}

// As in NCCL, the last of a process's ranks to be released waits for the GPUs of them all.
static int release(Comm *c, bool abort) {
    requireContext();
    std::unique_lock<std::mutex> lock(mutex);
    if (!live.count(c)) return InvalidArgument;
    if (!onItsThread(*c)) return InvalidUsage;
    if (!abort && (c->failure || !c->waiting.empty() || !c->running.empty())) return InvalidUsage;
    abortCount += abort;
    c->aborted = true;
    bool last = true;
    for (auto &[other, _] : live) last &= other == c || other->directory != c->directory;
    live.erase(c);
    lock.unlock();
    if (last) waitOut(SlowRelease);
    return Success;
}

extern "C" {

void standinSetFault(int f) { LOCK; fault = f; }
int standinCalls() { LOCK; return callCount; }
int standinAborts() { LOCK; return abortCount; }
int standinStrays() { LOCK; return strayCount; }
int standinRanks() { LOCK; return live.size(); }

const char *standinBanner() { return "NCCL version 2.28.3+cuda12.9"; }
int ncclGetVersion(int *version) { *version = 22803; return Success; }
const char *ncclGetLastError(Comm *) { return ""; }
const char *ncclGetErrorString(int result) {
    static const char *texts[] = {"no error", "CUDA error", "system error", "internal error",
                                  "invalid argument", "invalid usage", "remote error", "in progress"};
    return texts[result];
}

int ncclGetUniqueId(Id *id) {
    snprintf(id->directory, sizeof id->directory, "%s/XXXXXX", getenv("FANFOLD_STANDIN_NCCL_DIR"));
    return mkdtemp(id->directory) ? Success : SystemError;
}

int ncclCommInitRankConfig(Comm **out, int size, Id id, int rank, Config *config) {
    if (config->size < sizeof(Config) || config->magic != 0xcafebeef || config->blocking != 0 || rank < 0 || rank >= size)
        return InvalidArgument;
    auto c = std::make_shared<Comm>(Comm{id.directory, size, rank});
    if (cuCtxGetCurrent(&c->context) || cuCtxGetDevice(&c->gpu)) return CudaError;
    LOCK;
    for (auto &[other, _] : live)
        if (other->directory != c->directory && onItsThread(*other)) return InvalidUsage;
    post(*c, "rank." + to_string(rank), to_string(getpid()) + "." + to_string(c->gpu));
    live[*out = c.get()] = c;
    groupUsed = true;
    return groupDepth ? Success : InProgress;
}

int ncclCommGetAsyncError(Comm *c, int *state) {
    std::unique_lock<std::mutex> lock(mutex);
    if (!live.count(c)) return InvalidArgument;
    *state = c->failure ? c->failure : c->joined ? Success : join(*c);
    if (*state || c->waiting.empty()) return Success;
    if (!c->polled) {
        c->polled = true;
        *state = InProgress;
        return Success;
    }
    CUstream stream = c->waiting.front().stream;
    c->running.insert(c->running.end(), c->waiting.begin(), c->waiting.end());
    c->waiting.clear();
    auto *held = new std::shared_ptr<Comm>(live[c]);
    lock.unlock();
    CUcontext popped;
    if (cuCtxPushCurrent_v2(c->context)) return CudaError;
    if (standinEnqueue(stream, step, held)) *state = CudaError;
    cuCtxPopCurrent_v2(&popped);
    return Success;
}

int ncclCommFinalize(Comm *c) { LOCK; return live.count(c) ? InProgress : InvalidArgument; }
int ncclCommDestroy(Comm *c) { return release(c, false); }
int ncclCommAbort(Comm *c) { return release(c, true); }

int ncclGroupStart() {
    if (!groupDepth++) groupUsed = false;
    return Success;
}
int ncclGroupEnd() {
    requireContext();
    waitOut(Block);
    return !groupDepth ? InvalidUsage : --groupDepth == 0 && groupUsed ? InProgress : Success;
}

int ncclAllReduce(uint64_t src, uint64_t dst, size_t n, int type, int op, Comm *c, CUstream stream) {
    return enqueue(c, {AllReduce, src, dst, n, type, op, 0, stream});
}
int ncclReduce(uint64_t src, uint64_t dst, size_t n, int type, int op, int root, Comm *c, CUstream stream) {
    return enqueue(c, {Reduce, src, dst, n, type, op, root, stream});
}
int ncclReduceScatter(uint64_t src, uint64_t dst, size_t n, int type, int op, Comm *c, CUstream stream) {
    return enqueue(c, {ReduceScatter, src, dst, n, type, op, 0, stream});
}
int ncclAllGather(uint64_t src, uint64_t dst, size_t n, int type, Comm *c, CUstream stream) {
    return enqueue(c, {AllGather, src, dst, n, type, 0, 0, stream});
}
int ncclBroadcast(uint64_t src, uint64_t dst, size_t n, int type, int root, Comm *c, CUstream stream) {
    return enqueue(c, {Broadcast, src, dst, n, type, 0, root, stream});
}
int ncclSend(uint64_t src, size_t n, int type, int peer, Comm *c, CUstream stream) {
    return enqueue(c, {Send, src, 0, n, type, 0, 0, stream}, peer);
}
int ncclRecv(uint64_t dst, size_t n, int type, int peer, Comm *c, CUstream stream) {
    return enqueue(c, {Recv, 0, dst, n, type, 0, 0, stream}, peer);
}
}
