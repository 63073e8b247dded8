package spread

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fanfold/fanfold/internal/ranges"
)

// A model is a cluster and a job for the simulation, which drives the real allocator and queues on
// virtual time. Everything else is assumed: how long batches and messages take, and when ranks look
// for messages, which follows Run.
type model struct {
	ranks, lanes int
	length       time.Duration // of the job, if it were shared perfectly and for free
	item         time.Duration // on a lane of speed 1
	batch        int
	speed        func(rank int) float64
	latency      time.Duration // one way
	service      time.Duration // of one request, taken from the work of rank 0
}

// standard has ranks of 4 lanes whose speeds span a factor of 4, and batches that vary by ±50%.
func standard(ranks int, length time.Duration) model {
	return model{ranks: ranks, lanes: 4, length: length, item: 100 * time.Microsecond, batch: 200,
		speed:   func(rank int) float64 { return 0.5 + 1.5*math.Mod(float64(rank)*math.Phi, 1) },
		latency: 50 * time.Microsecond, service: 10 * time.Microsecond}
}

type result struct {
	efficiency float64 // the perfect time over the simulated one
	requests   float64 // a second
	serving    float64 // the part of the time that rank 0 spent on them
	items      []int   // by rank
}

type event struct {
	at    time.Duration
	order int
	do    func()
}

type eventQueue []event

func (a eventQueue) Len() int      { return len(a) }
func (a eventQueue) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a eventQueue) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}
func (a *eventQueue) Push(e any) { *a = append(*a, e.(event)) }
func (a *eventQueue) Pop() (e any) {
	e, *a = (*a)[len(*a)-1], (*a)[:len(*a)-1]
	return e
}

type simulation struct {
	model
	t          testing.TB
	now        time.Duration
	eventQueue eventQueue
	events     int
	random     *rand.Rand
	allocator  *allocator
	nodes      []node
	next       int           // the item that the next grant must start at
	requests   int           // of other ranks
	freeAt     time.Duration // when rank 0 has served the requests so far
	debt       time.Duration // serving time that no batch of rank 0 has paid for yet
	end        time.Duration
}

type node struct {
	localQueue
	idle, done int
}

func (s *simulation) at(when time.Duration, do func()) {
	s.events++
	heap.Push(&s.eventQueue, event{when, s.events, do})
}

// noticed is when a rank sees a message that arrives now: within a nap if a lane is idle, and
// otherwise, at worst, on its next background poll.
func (s *simulation) noticed(rank int, arrival time.Duration) time.Duration {
	if n := &s.nodes[rank]; n.idle > 0 && n.starved && rank != 0 {
		return arrival + min((arrival-n.askedAt)/8+lanePoll/4, time.Millisecond)
	}
	return arrival.Truncate(backgroundPoll) + backgroundPoll
}

func (s *simulation) ask(rank int) {
	q, due := s.nodes[rank].ask(s.now)
	if !due {
		return
	}
	serve := func() grant {
		g, _ := s.allocator.serve(rank, q)
		if g.Lo != s.next {
			s.t.Fatalf("after item %d came the grant %v", s.next, g.Range)
		}
		s.next = g.Hi
		return g
	}
	if rank == 0 {
		s.nodes[0].receive(s.now, serve())
		return
	}
	s.at(s.noticed(0, s.now+s.latency), func() {
		g := serve()
		s.requests, s.debt, s.freeAt = s.requests+1, s.debt+s.service, max(s.freeAt, s.now)+s.service
		s.at(s.noticed(rank, s.freeAt+s.latency), func() {
			s.nodes[rank].receive(s.now, g)
			s.feed(rank)
		})
	})
}

// feed does for each idle lane what Run.take does.
func (s *simulation) feed(rank int) {
	for n := &s.nodes[rank]; n.idle > 0; n.idle-- {
		n.observe(s.now, n.done)
		got := n.take(s.batch)
		if got.Len() == 0 {
			s.ask(rank)
			got = n.take(s.batch)
		}
		if s.ask(rank); got.Len() == 0 {
			return
		}
		took := time.Duration(float64(got.Len()) * float64(s.item) * (0.5 + s.random.Float64()) / s.speed(rank))
		if rank == 0 {
			took, s.debt = took+s.debt, 0
		}
		s.at(s.now+took, func() {
			n.idle, n.done, s.end = n.idle+1, n.done+got.Len(), s.now
			s.feed(rank)
		})
	}
}

func (m model) simulate(t testing.TB) result {
	rate := 0.0
	for rank := range m.ranks {
		rate += float64(m.lanes) * m.speed(rank) / m.item.Seconds()
	}
	total := int(math.Round(rate * m.length.Seconds()))
	s := &simulation{model: m, t: t, random: rand.New(rand.NewPCG(1, 2)), allocator: newAllocator(m.ranks, total, false)}
	for range m.ranks {
		s.nodes = append(s.nodes, node{localQueue: localQueue{ranks: m.ranks, lanes: m.lanes}, idle: m.lanes})
	}
	for rank := range m.ranks {
		s.feed(rank)
	}
	for len(s.eventQueue) > 0 {
		e := heap.Pop(&s.eventQueue).(event)
		s.now = e.at
		e.do()
	}
	v := result{efficiency: m.length.Seconds() / s.end.Seconds(), requests: float64(s.requests) / s.end.Seconds()}
	v.serving = v.requests * m.service.Seconds()
	for _, n := range s.nodes {
		v.items, total = append(v.items, n.done), total-n.done
	}
	if total != 0 {
		t.Fatalf("%d items were not done", total)
	}
	return v
}

// BenchmarkSimulatedScaling gives the table of docs/distribute.md. Its figures are the same on every machine.
func BenchmarkSimulatedScaling(b *testing.B) {
	for _, ranks := range []int{2, 4, 16, 64, 256, 1024} {
		b.Run(fmt.Sprintf("ranks=%d", ranks), func(b *testing.B) {
			var short, long result
			for b.Loop() {
				short, long = standard(ranks, time.Second).simulate(b), standard(ranks, 10*time.Second).simulate(b)
			}
			b.ReportMetric(100*short.efficiency, "%-efficiency-1s")
			b.ReportMetric(100*long.efficiency, "%-efficiency-10s")
			b.ReportMetric(long.requests, "requests/s")
			b.ReportMetric(100*long.serving, "%-serving")
		})
	}
}

func TestAShortJobScalesToAThousandRanks(t *testing.T) {
	for _, ranks := range []int{2, 64, 1024} {
		if v := standard(ranks, time.Second).simulate(t); v.efficiency < 0.9 {
			t.Errorf("on %d ranks the efficiency is %.3f", ranks, v.efficiency)
		}
	}
}

func TestPrefetchingHidesASlowNetwork(t *testing.T) {
	m := standard(8, 30*time.Second)
	m.latency = 20 * time.Millisecond // asking only when idle would lose a ninth
	if v := m.simulate(t); v.efficiency < 0.97 {
		t.Errorf("the efficiency is %.3f", v.efficiency)
	}
}

func TestASlowRankTakesLessAndDelaysNoOne(t *testing.T) {
	m := standard(4, 10*time.Second)
	m.speed = func(rank int) float64 { return []float64{1, 1, 1, 0.02}[rank] }
	m.batch = 20
	if v := m.simulate(t); v.efficiency < 0.98 || v.items[3] > v.items[1]/40 {
		t.Errorf("the efficiency is %.3f, with items %v", v.efficiency, v.items)
	}
}

func TestLongItemsAreNotHoarded(t *testing.T) {
	m := standard(16, time.Minute)
	m.lanes, m.item, m.batch, m.speed = 1, time.Minute, 1, func(int) float64 { return 1 }
	for rank, n := range m.simulate(t).items {
		if n != 1 {
			t.Errorf("rank %d did %d of 16 items", rank, n)
		}
	}
}

func TestAnUnreadRankWaitsUntilItIsRead(t *testing.T) {
	l := newAllocator(2, 1000, true)
	if _, answered := l.serve(1, request{want: 5, chunks: unreadClaims}); answered {
		t.Fatal("a rank with a full backlog got a claim")
	}
	if g, answered := l.serve(0, request{want: 5}); !answered || g.Range != ranges.Sized(0, 5) {
		t.Fatalf("another rank got %v, %t", g, answered)
	}
	if g, answered := l.markRead(1); !answered || g.Range != ranges.Sized(5, 5) || !g.held {
		t.Fatalf("after a read the rank got %v, %t", g, answered)
	}
}
