package cluster_test

import (
	"errors"
	"testing"

	"github.com/fanfold/fanfold/cluster"
)

// A held value fails to decode, once the test lets it.
type held struct{}

var decoding = make(chan chan struct{})

func (held) GobEncode() ([]byte, error) { return []byte{1}, nil }

func (*held) GobDecode([]byte) error {
	release := make(chan struct{})
	decoding <- release
	<-release
	return errors.New("refused")
}

func TestMessagesGivenBackKeepTheirOrder(t *testing.T) {
	r := rank{t, t.Context(), cluster.Self(), 0, 1}
	var giveBack []func()
	for tag := range 3 {
		r.ok(cluster.SendValue(r.ctx, r.c, []held{{}}, 0, tag))
		failed := make(chan error)
		go func() {
			_, _, err := cluster.RecvValue[[]held](r.ctx, r.c, 0, tag)
			failed <- err
		}()
		release := <-decoding
		giveBack = append(giveBack, func() {
			close(release)
			r.fails(<-failed, nil, "refused")
		})
	}
	for _, f := range giveBack {
		f()
	}
	for tag := range 3 {
		m, err := cluster.RecvMessage[byte](r.ctx, r.c, 0, cluster.AnyTag)
		r.ok(err)
		r.equal(m.Tag, tag)
	}
}
