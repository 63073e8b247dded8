package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A header opens every saved file. The version rises when a field changes its meaning or goes.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

var (
	resultHeader = header{Format: "fanfold-bench", Version: 1}
	limitsHeader = header{Format: "fanfold-limits", Version: 1}
)

const maxSavedBytes = 256 << 20

// WriteJSON saves the result, with a format version, for [ReadResult].
func (r *Result) WriteJSON(w io.Writer) error {
	return writeJSON(w, struct {
		header
		*Result
	}{resultHeader, r})
}

// WriteJSON saves the limits, with a format version.
func (l *Limits) WriteJSON(w io.Writer) error {
	return writeJSON(w, struct {
		header
		*Limits
	}{limitsHeader, l})
}

func writeJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// ReadResult reads what [Result.WriteJSON] saved.
func ReadResult(r io.Reader) (*Result, error) {
	var data json.RawMessage
	var h header
	text := transform.NewReader(io.LimitReader(r, maxSavedBytes), unicode.BOMOverride(transform.Nop))
	err := json.NewDecoder(text).Decode(&data)
	if err == nil {
		err = json.Unmarshal(data, &h)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a saved benchmark result: %w", err)
	case h.Format != resultHeader.Format:
		return nil, fmt.Errorf("not a saved benchmark result: its format is %q", h.Format)
	case h.Version != resultHeader.Version:
		return nil, fmt.Errorf("the result has format version %d, and this fanfold reads version %d", h.Version, resultHeader.Version)
	}
	result := new(Result)
	if err = json.Unmarshal(data, result); err == nil {
		err = result.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("the saved result is damaged: %w", err)
	}
	return result, nil
}

func (r *Result) validate() error {
	for _, m := range r.Measurements {
		for _, s := range m.Samples {
			if s.Seconds <= 0 || m.Rate <= 0 || r.Items <= 0 {
				return errors.New("a time, a rate or the number of items is not positive")
			}
		}
	}
	return nil
}
