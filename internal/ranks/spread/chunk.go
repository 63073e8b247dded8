package spread

import (
	"reflect"

	"github.com/fanfold/fanfold/internal/ranges"
	"github.com/fanfold/fanfold/internal/ranks/wire"
)

// A chunk holds the results of one claim. The last of a rank holds none, and says how it ended.
type chunk[O any] struct {
	Claim       ranges.Range
	Results     []O
	Last, Whole bool  // Whole is false if the rank's work ended early, so that results may be missing
	Nils        []int // the indices of nil results, which are left out because gob refuses them in a slice
}

// The final byte of an encoded chunk says what precedes it. A last chunk is that byte alone, so it
// travels even when results cannot.
const (
	markResults byte = iota
	markWhole
	markBroken
)

func (p chunk[O]) encode() ([]byte, error) {
	if p.Last && p.Whole {
		return []byte{markWhole}, nil
	} else if p.Last {
		return []byte{markBroken}, nil
	}
	if reflect.TypeFor[O]().Kind() == reflect.Pointer {
		all := p.Results
		p.Results = nil
		for i, result := range all {
			if reflect.ValueOf(result).IsNil() {
				p.Nils = append(p.Nils, i)
			} else {
				p.Results = append(p.Results, result)
			}
		}
	}
	data, err := wire.Encode(p, false)
	if err != nil {
		return nil, err
	}
	return append(data, markResults), nil
}

func isLast(data []byte) bool { return data[len(data)-1] != markResults }

func decodeChunk[O any](data []byte) (chunk[O], error) {
	if isLast(data) {
		return chunk[O]{Last: true, Whole: data[0] == markWhole}, nil
	}
	p, err := wire.Decode[chunk[O]](data[:len(data)-1])
	if err != nil || len(p.Nils) == 0 {
		return p, err
	}
	all := make([]O, 0, len(p.Results)+len(p.Nils))
	for _, at := range p.Nils {
		n := at - len(all)
		all, p.Results = append(append(all, p.Results[:n]...), *new(O)), p.Results[n:]
	}
	p.Results = append(all, p.Results...)
	return p, nil
}
