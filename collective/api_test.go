package collective

import (
	"errors"
	"fmt"
	"testing"

	"github.com/fanfold/fanfold/device"
)

func TestNilOptionIsRefused(t *testing.T) {
	if _, err := NewGroup(open(t, "cpu@2"), nil); !errors.Is(err, device.ErrInvalid) {
		t.Errorf("NewGroup: got %v, want ErrInvalid", err)
	}
	if _, err := NewReducer[int64](Sum, 1, nil); !errors.Is(err, device.ErrInvalid) {
		t.Errorf("NewReducer: got %v, want ErrInvalid", err)
	}
}

func TestBFloat16PrintsItsNameAndValue(t *testing.T) {
	if got, want := fmt.Sprintf("%T %[1]v", ToBFloat16(1.5)), "collective.BFloat16 1.5"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
