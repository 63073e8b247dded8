package job

import (
	"fmt"
	"io"

	"github.com/fanfold/fanfold/cluster"
	"github.com/fanfold/fanfold/job/internal/format"
)

// shareTables is a collective in place of loadTables, which holds each table once for each node.
func (c *crew) shareTables(p *plan) error {
	layout := map[string]string{}
	for _, a := range p.tables {
		layout[a.String()] = fmt.Sprint(a.dtype, a.shape)
	}
	if err := c.compare(p, layout, nil); err != nil {
		return err
	}
	p.tableData = make([][]byte, len(p.tables))
	for _, a := range byName(p.tables) {
		i := indexOf(p.tables, a.name)
		r := p.tableRows[i]
		table, err := cluster.ShareFrom[byte](c.patient, c.comm, func() (io.Reader, []int, error) {
			return &tableStream{file: r}, []int{r.Bytes()}, nil
		})
		if err != nil {
			return p.errorf(a.line, "%s: %w", a, err)
		}
		c.tables, p.tableData[i] = append(c.tables, table), table.Data()
	}
	return nil
}

// freeTables is a collective. No batch may be running.
func (c *crew) freeTables() {
	for _, t := range c.tables {
		_ = t.Free(c.patient) // failing only keeps the memory until the process ends
	}
}

// A tableStream reads a file's elements in C order and this machine's byte order.
type tableStream struct {
	file   format.Array
	row    int // the next to load
	buffer []byte
	unread []byte
}

func (s *tableStream) Read(p []byte) (int, error) {
	const chunkBytes = 16 << 20
	if len(s.unread) == 0 {
		if s.row == s.file.Rows() {
			return 0, io.EOF
		}
		rowBytes := s.file.Bytes() / s.file.Rows()
		rows := min(max(1, chunkBytes/rowBytes), s.file.Rows()-s.row)
		if s.buffer == nil {
			s.buffer = make([]byte, rows*rowBytes)
		}
		if err := s.file.ReadRows(s.buffer[:rows*rowBytes], s.row, s.row+rows); err != nil {
			return 0, err
		}
		s.row, s.unread = s.row+rows, s.buffer[:rows*rowBytes]
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}
