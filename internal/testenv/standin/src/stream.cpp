// Streams and events. Work runs as late as CUDA allows: only when something waits for it.
#include <time.h>

#include "driver.h"

namespace standin {

constexpr CUstream streamLegacy = 1;
constexpr unsigned streamNonBlocking = 1, eventDisableTiming = 2;

std::shared_ptr<Stream> newStream(Context &c, bool blocking, CUstream *handle) {
  auto s = std::make_shared<Stream>();
  s->context = &c;
  s->epoch = driver.epoch;
  s->blocking = blocking;
  output(handle) = driver.newHandle();
  return driver.streams[*handle] = s;
}

static std::shared_ptr<Stream> anyStreamAt(CUstream handle) {
  if (handle <= streamLegacy) return current().defaultStream;
  auto s = lookUp(driver.streams, handle);
  require(!s->destroyed, CUDA_ERROR_INVALID_HANDLE, "the stream has been destroyed");
  return s;
}

std::shared_ptr<Stream> streamAt(CUstream handle) {
  current();
  auto s = anyStreamAt(handle);
  requireCurrent(*s);
  return s;
}

void discard(Stream &s) {
  s.queue.clear();
  s.done = s.queued;
}

// Runs a stream's work up to a position, and reports whether it got there.
static bool advance(Stream &s, uint64_t position) {
  if (s.advancing || s.hung || s.context->hung) return s.done >= position;
  s.advancing = true;
  while (s.done < position) {
    // The work leaves the queue first, because a fault inside it empties the queue.
    Work work = std::move(s.queue.front());
    s.queue.pop_front();
    bool finished = true;
    try {
      finished = work();
    } catch (const Error &error) {
      poison(*s.context, error.code, error.why);
    }
    if (s.context->sticky) break;
    if (!finished) {
      s.queue.push_front(std::move(work));
      break;
    }
    s.done++;
  }
  s.advancing = false;
  return s.done >= position;
}

static void append(Stream &s, Work work) {
  s.queue.push_back(std::move(work));
  s.queued++;
}

static void follow(Stream &s, std::shared_ptr<Stream> leader, uint64_t position) {
  if (leader.get() != &s && leader->done < position) append(s, [=] { return advance(*leader, position); });
}

void enqueue(const std::shared_ptr<Stream> &s, Work work) {
  // The default stream and the blocking streams wait for each other.
  auto &defaultStream = s->context->defaultStream;
  if (s->blocking) follow(*s, defaultStream, defaultStream->queued);
  if (s == defaultStream)
    for (auto &[handle, other] : driver.streams)
      if (other->blocking && other->context == s->context) follow(*s, other, other->queued);
  append(*s, std::move(work));
}

static void await(Stream &s, uint64_t position) {
  while (!advance(s, position)) letOthersIn();
}

static void requireHealthy(const Stream &s) {
  require(!s.context->sticky, s.context->sticky, "the context has a sticky error");
}

static void query(Stream &s, uint64_t position) {
  bool reached = advance(s, position);
  requireHealthy(s);
  require(reached, CUDA_ERROR_NOT_READY, "");
}

void synchronise(std::shared_ptr<Stream> s) {
  await(*s, s->queued);
  requireHealthy(*s);
}

void synchronise(Context &c) {
  Counted holding(driver.holders);
  // Newest first, so that a missing wait for an older stream shows.
  std::vector<std::pair<std::shared_ptr<Stream>, uint64_t>> pending;
  for (auto s = driver.streams.rbegin(); s != driver.streams.rend(); ++s)
    if (s->second->context == &c && !s->second->queue.empty()) pending.emplace_back(s->second, s->second->queued);
  for (auto &[s, position] : pending) await(*s, position);
}

// An event may be used under any GPU's context.
static Event eventAt(CUevent handle) {
  current();
  return lookUp(driver.events, handle);
}

}  // namespace standin

using namespace standin;

extern "C" {

CUresult cuStreamCreate(CUstream *stream, unsigned flags) ENTRY({
  require(flags <= streamNonBlocking, CUDA_ERROR_INVALID_VALUE, "unknown flags");
  newStream(current(), flags != streamNonBlocking, stream);
})

CUresult cuStreamDestroy_v2(CUstream stream) ENTRY({
  require(stream > streamLegacy, CUDA_ERROR_INVALID_HANDLE, "the default stream cannot be destroyed");
  auto s = streamAt(stream);
  s->destroyed = true;
  if (s->queue.empty()) driver.streams.erase(stream);  // otherwise its work is still to run
})

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) ENTRY({
  output(context) = handleOf(*anyStreamAt(stream)->context);
})

CUresult cuStreamSynchronize(CUstream stream) ENTRY({ synchronise(streamAt(stream)); })

CUresult cuStreamQuery(CUstream stream) ENTRY({
  auto s = streamAt(stream);
  query(*s, s->queued);
})

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) ENTRY({
  auto s = streamAt(stream);
  Event e = eventAt(event);
  require(flags == 0, CUDA_ERROR_INVALID_VALUE, "unknown flags");
  if (e.stream) follow(*s, e.stream, e.position);
})

CUresult cuEventCreate(CUevent *event, unsigned flags) ENTRY({
  Context &c = current();
  require(flags < 4, CUDA_ERROR_INVALID_VALUE, "unknown flags");
  output(event) = driver.newHandle();
  driver.events[*event] = {{&c, driver.epoch}, !(flags & eventDisableTiming), nullptr, 0, nullptr};
})

CUresult cuEventDestroy_v2(CUevent event) ENTRY({
  eventAt(event);
  driver.events.erase(event);
})

CUresult cuEventRecord(CUevent event, CUstream stream) ENTRY({
  auto s = streamAt(stream);
  Event &e = lookUp(driver.events, event);
  require(e.context == s->context, CUDA_ERROR_INVALID_HANDLE, "the event belongs to another GPU");
  e.milliseconds = std::make_shared<double>();
  enqueue(s, [milliseconds = e.milliseconds] {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *milliseconds = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    return true;
  });
  e.stream = s;
  e.position = s->queued;
})

CUresult cuEventQuery(CUevent event) ENTRY({
  Event e = eventAt(event);
  if (e.stream) query(*e.stream, e.position);
})

CUresult cuEventSynchronize(CUevent event) ENTRY({
  Event e = eventAt(event);
  if (!e.stream) return;
  await(*e.stream, e.position);
  requireHealthy(*e.stream);
})

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) ENTRY({
  Event from = eventAt(start), to = eventAt(end);
  require(from.timed && to.timed && from.stream && to.stream && from.context == to.context, CUDA_ERROR_INVALID_HANDLE,
          "both events must be timed, recorded and on one GPU");
  require(from.stream->done >= from.position && to.stream->done >= to.position, CUDA_ERROR_NOT_READY, "");
  output(milliseconds) = *to.milliseconds - *from.milliseconds;
})

CUresult standinEnqueue(CUstream stream, CUresult (*step)(void *), void *argument) ENTRY({
  auto s = streamAt(stream);
  enqueue(s, [=] {
    CUresult result = step(argument);
    if (result == CUDA_ERROR_NOT_READY) {
      for (auto &[handle, other] : driver.streams) advance(*other, other->lastForeign);
      result = step(argument);
    }
    require(result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY, result, "a library's queued work failed");
    return result == CUDA_SUCCESS;
  });
  s->lastForeign = s->queued;
})

}  // extern "C"
