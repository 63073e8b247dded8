package collective

import (
	"context"
	"errors"

	"github.com/fanfold/fanfold/internal/dev"
)

// A mark is where one of a member's streams ended when a call began.
type mark struct {
	member *member
	event  *dev.Event
}

// awaitEarlierWork blocks until the work that is now queued on the members has finished. The host
// waits, and not the group's streams: those could not be called off, so a deadline that passed
// behind someone's long kernel would lose the GPU.
func awaitEarlierWork(ctx context.Context, members []*member) (err error) {
	if err := ended(ctx); err != nil {
		return err
	}
	var marks []mark
	for i := 0; i < len(members) && err == nil; i++ {
		marks, err = members[i].appendMarks(marks)
	}
	for _, m := range marks {
		if err == nil {
			err = m.member.blame(m.event.Await(ctx))
		}
		if closeErr := m.event.Close(); err == nil {
			err = m.member.blame(closeErr)
		}
	}
	if late := ended(ctx); err != nil && late != nil && !errors.Is(err, late) {
		return errors.Join(late, err)
	}
	return err
}

func (m *member) appendMarks(marks []mark) ([]mark, error) {
	if m.device.Info().Asynchronous {
		for _, s := range m.device.Streams() {
			if s == m.stream {
				continue // drained by the last call
			}
			// A stream of a lost wrapper does not stop a member that is itself healthy.
			if event, err := s.Mark(); event != nil {
				marks = append(marks, mark{m, event})
			} else if err != nil && s.Device().Err() == nil {
				return marks, m.blame(err)
			}
		}
	}
	return marks, m.blame(m.device.Err())
}
