package backend

import (
	"context"
	"errors"
	"fmt"

	"github.com/fanfold/fanfold/internal/notice"
)

// Auto returns the items of a spec that name the pieces which "auto" stands for. It gives notice of those
// that it leaves out, and is silent about hardware that is absent.
func (d Driver) Auto(ctx context.Context) (items []string) {
	if d.Count == nil {
		return []string{d.Name}
	}
	found, err := d.Count()
	if errors.Is(err, ErrTooOld) || errors.Is(err, ErrLost) {
		notice.Give(ctx, fmt.Sprintf("leaving out %s: %v", d.Name, err))
	}
	for ordinal := range found {
		item := fmt.Sprintf("%s:%d", d.Name, ordinal)
		if err := d.Unfit(ordinal); err != nil {
			notice.Give(ctx, fmt.Sprintf("leaving out %s: %v", item, err))
			continue
		}
		items = append(items, item)
	}
	return items
}
