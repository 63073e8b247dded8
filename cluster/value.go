package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/ranks/wire"
)

// SendValue sends a value of any shape, for [RecvValue] to receive as the same type.
//
// Values are encoded by [encoding/gob] and follow its rules: only exported fields travel, and a nil
// map may arrive empty. Unlike in gob, negative zeros, empty slices and pointers to zero arrive as
// they were, and a value that contains itself is an error. Inside an interface, numbers, strings,
// slices and nested slices of them, []any and maps from strings keep their exact types; other
// types need [encoding/gob.Register] on both sides. The value is the caller's again after any error.
func SendValue[T any](ctx context.Context, c *Comm, value T, to, tag int) error {
	data, err := wire.Encode(value, c.compresses())
	if err == nil {
		err = notAbandoned(c.send(ctx, data, to, tag))
	}
	return failure("SendValue", err)
}

// RecvValue waits for a value from [SendValue]. A message that is not a T gives an error and stays
// to be received: as its own type, or as bytes by [RecvMessage] to discard it.
func RecvValue[T any](ctx context.Context, c *Comm, from, tag int) (T, Status, error) {
	var value T
	p, err := c.receive(ctx, &recvSpec{source: from, tag: tag, width: 1, into: intoPool})
	if err != nil {
		return value, p.status(1), failure("RecvValue", err)
	}
	if value, err = decode[T](p.data, p.Source); err != nil {
		c.inbox.requeue(p)
	} else {
		buffers.put(p.data)
	}
	return value, p.status(1), failure("RecvValue", err)
}

// BroadcastValue is a collective that returns the root's value on every rank; the root gets its
// own back, not a copy. Values travel as for [SendValue].
func BroadcastValue[T any](ctx context.Context, c *Comm, value T, root int) (T, error) {
	var data []byte
	invalid := c.checkRank("root", root)
	if c.is(root) {
		data, invalid = wire.Encode(value, c.compresses())
	}
	err := c.collective(ctx, signature{kind: kindBroadcastValue, root: root}, invalid, func(r *round) (err error) {
		data, err = r.broadcastSized(data, root)
		return err
	})
	if err != nil {
		return *new(T), err
	}
	if c.rank != root {
		value, err = decode[T](data, root)
		buffers.put(data)
	}
	return value, c.decoded(ctx, kindBroadcastValue, err)
}

// GatherValues is a collective that gives the root every rank's value, in rank order. Other ranks get nil.
func GatherValues[T any](ctx context.Context, c *Comm, value T, root int) ([]T, error) {
	return gatherValues(ctx, c, signature{kind: kindGatherValues, root: root}, value)
}

// AllGatherValues is like [GatherValues], but every rank gets the result.
func AllGatherValues[T any](ctx context.Context, c *Comm, value T) ([]T, error) {
	return gatherValues(ctx, c, signature{kind: kindAllGatherValues}, value)
}

func gatherValues[T any](ctx context.Context, c *Comm, s signature, value T) (values []T, err error) {
	data, invalid := wire.Encode(value, c.compresses())
	all, lengths, err := gatherUneven(ctx, c, s, invalid, nil, data)
	if err != nil {
		return nil, valueError(s.kind, err)
	}
	for rank, n := range lengths {
		value, decodeErr := decode[T](all[:n], rank)
		values, all, err = append(values, value), all[n:], cmp.Or(err, decodeErr)
	}
	if err := c.decoded(ctx, s.kind, err); err != nil {
		return nil, err
	}
	return values, nil
}

// ScatterValues is a collective that gives rank i the root's values[i]. Other ranks' values are ignored.
func ScatterValues[T any](ctx context.Context, c *Comm, values []T, root int) (T, error) {
	var all []byte
	var lengths []int
	var invalid error
	if c.is(root) {
		if len(values) != c.size {
			values, invalid = nil, fmt.Errorf("there are %d values for %d ranks", len(values), c.size)
		}
		for _, value := range values {
			data, err := wire.Encode(value, c.compresses())
			all, lengths, invalid = append(all, data...), append(lengths, len(data)), cmp.Or(invalid, err)
		}
	}
	data, err := scatterUneven(ctx, c, signature{kind: kindScatterValues, root: root}, invalid, nil, all, lengths)
	if err != nil {
		return *new(T), valueError(kindScatterValues, err)
	}
	value, err := decode[T](data, root)
	return value, c.decoded(ctx, kindScatterValues, err)
}

func decode[T any](data []byte, source int) (T, error) {
	value, err := wire.Decode[T](data)
	if err != nil {
		err = fmt.Errorf("the message from rank %d: %w", source, err)
	}
	return value, err
}

// decoded tells every rank if one could not decode, which is how a disagreement on the type shows.
func (c *Comm) decoded(ctx context.Context, k kind, err error) error {
	if err != nil {
		err = fmt.Errorf("%w on the type: %w", ErrMismatch, err)
	}
	if c.unchecked.Load() {
		return failure(k.String(), err)
	}
	shared := c.collective(committed{ctx}, signature{kind: k}, err, nil)
	if elsewhere, ok := errors.AsType[*RankError](shared); ok && err == nil {
		return failure(k.String(), fmt.Errorf("%w: %w", ErrMismatch, elsewhere))
	}
	return shared
}

// valueError drops ErrAbandoned, since MPI holds only the encoded copy of a value.
func valueError(k kind, err error) error {
	if isAbandoned(err) {
		return failure(k.String(), notAbandoned(err))
	}
	return err
}

func (c *Comm) compresses() bool { return c != nil && c.compressed.Load() }
