//go:build !linux

package lanes

import "errors"

func pinThread(int) (unpin func() error, err error) {
	return nil, errors.New("only Linux supports it")
}
