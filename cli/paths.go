package cli

import "github.com/fanfold/fanfold/internal/userpath"

// expandPath does what a shell leaves undone in quotes, and in --name=~/file.
func expandPath(text string) (string, error) {
	path, err := userpath.Expand("", text)
	if err != nil {
		return "", usageError{err}
	}
	return path, nil
}

func setPath(path *string) func(string) error {
	return func(text string) (err error) {
		*path, err = expandPath(text)
		return err
	}
}
