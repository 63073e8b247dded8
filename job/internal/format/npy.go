package format

import "github.com/fanfold/fanfold/internal/npy"

var npyFormat = &Format{Extensions: []string{".npy"}, Magic: npy.Magic, Open: openNPY}

func openNPY(path string) (*File, error) {
	r, err := npy.Open(path)
	if err != nil {
		return nil, err
	}
	return &File{Arrays: []Array{{Header: r.Header, ReadRows: r.ReadRows}}, Closer: r}, nil
}
