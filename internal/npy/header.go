package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fanfold/fanfold/internal/elem"
	"golang.org/x/sys/cpu"
)

// Magic is how every file starts.
const Magic = "\x93NUMPY"

const (
	maxHeaderBytes = 1 << 20
	dataAlignment  = 64
)

// layout is an array and how a file stores it.
type layout struct {
	Header
	fortran bool  // the first axis varies fastest, and that differs from C layout
	swapped bool  // the byte order is not this machine's
	start   int64 // of the data
}

// readLayout reads the header of a file of the given size, and checks that all
// the data is there. Like NumPy, it ignores whatever follows the data.
func readLayout(r io.ReaderAt, size int64) (layout, error) {
	prefix := make([]byte, min(size, 512))
	if err := readAt(r, prefix, 0); err != nil {
		return layout{}, err
	}
	if !bytes.HasPrefix(prefix, []byte(Magic)) {
		return layout{}, notNPY(prefix)
	}
	if len(prefix) < 12 {
		return layout{}, errCutHeader
	}
	var textStart, textLen int64
	switch major, minor := prefix[6], prefix[7]; {
	case major == 1 && minor == 0:
		textStart, textLen = 10, int64(binary.LittleEndian.Uint16(prefix[8:]))
	case (major == 2 || major == 3) && minor == 0:
		textStart, textLen = 12, int64(binary.LittleEndian.Uint32(prefix[8:]))
	default:
		return layout{}, fmt.Errorf(".npy format version %d.%d is not supported; versions 1.0, 2.0 and 3.0 are", major, minor)
	}
	if textStart+textLen > size {
		return layout{}, errCutHeader
	}
	if textLen > maxHeaderBytes {
		return layout{}, fmt.Errorf("the header is %d bytes long; the limit is %d", textLen, maxHeaderBytes)
	}
	text := make([]byte, textLen)
	if err := readAt(r, text, textStart); err != nil {
		return layout{}, err
	}
	l, err := parseHeader(string(text))
	if err != nil {
		return layout{}, err
	}
	l.start = textStart + textLen
	if have := size - l.start; have < int64(l.Bytes()) {
		return layout{}, fmt.Errorf("truncated: %v needs %d bytes of data, but the file holds %d", l.Header, l.Bytes(), have)
	}
	return l, nil
}

var errCutHeader = errors.New("truncated: the file ends inside its header")

// notNPY says what a file with these first bytes was probably meant to be.
func notNPY(prefix []byte) error {
	switch s := string(prefix); {
	case s == "":
		return errors.New("not a .npy file: it is empty")
	case strings.HasPrefix(Magic, s):
		return errCutHeader
	case strings.HasPrefix(s, "PK\x03\x04"), strings.HasPrefix(s, "PK\x05\x06"):
		return errors.New("not a .npy file: it is a zip archive, such as an .npz; unzip it, or save the one array with numpy.save")
	case !strings.ContainsFunc(s, func(r rune) bool { return r < '\t' }):
		return errors.New("not a .npy file: it looks like text, such as CSV; read it with numpy.loadtxt and write it with numpy.save")
	default:
		return errors.New("not a .npy file: it does not start with NumPy's signature; write it with numpy.save")
	}
}

// entry matches one item of the header, which is a Python dict literal. Its
// value is a string, a bool, a flat tuple, or the start of a list.
var entry = regexp.MustCompile(`^\s*['"](\w+)['"]\s*:\s*('[^']*'|"[^"]*"|True|False|\([^()]*\)|\[)\s*(,|$)?`)

func parseHeader(text string) (l layout, err error) {
	text = strings.TrimSpace(text)
	damaged := fmt.Errorf("the header is damaged: %.120q", text)
	rest, ok := unwrap(text, "{", "}")
	if !ok {
		return l, damaged
	}
	values := map[string]string{}
	for strings.TrimSpace(rest) != "" {
		m := entry.FindStringSubmatch(rest)
		if m == nil {
			return l, damaged
		}
		key, value, comma := m[1], m[2], m[3]
		if key == "descr" && value == "[" {
			return l, errors.New("structured arrays are not supported; save each field as an array of its own")
		}
		rest = rest[len(m[0]):]
		if values[key] != "" || comma == "" && rest != "" {
			return l, damaged
		}
		values[key] = value
	}
	descr, order := values["descr"], values["fortran_order"]
	axes, ok := unwrap(values["shape"], "(", ")")
	if !ok || len(values) != 3 || strings.IndexAny(descr, `'"`) != 0 || order != "True" && order != "False" {
		return l, damaged
	}
	if l.DType, l.swapped, err = parseDescr(descr[1 : len(descr)-1]); err != nil {
		return l, err
	}
	if l.Shape, err = parseShape(axes); errors.Is(err, strconv.ErrRange) {
		return l, fmt.Errorf("shape (%.120s) is too large: a length overflows", axes)
	} else if err != nil {
		return l, damaged
	}
	if err := l.Validate(); err != nil {
		return l, err
	}
	longAxes := 0
	for _, axis := range l.Shape {
		if axis > 1 {
			longAxes++
		}
	}
	l.fortran = order == "True" && longAxes > 1
	return l, nil
}

func unwrap(s, opening, closing string) (string, bool) {
	s, opened := strings.CutPrefix(s, opening)
	s, closed := strings.CutSuffix(s, closing)
	return s, opened && closed
}

func parseShape(axes string) ([]int, error) {
	shape := []int{}
	if axes = strings.TrimSpace(axes); axes == "" {
		return shape, nil
	}
	for axis := range strings.SplitSeq(strings.TrimSuffix(axes, ","), ",") {
		// Python 2 wrote long integers with an L.
		n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(axis), "L"))
		if err != nil {
			return nil, err
		}
		shape = append(shape, n)
	}
	return shape, nil
}

// unsupported explains type codes by their start. The first match wins.
var unsupported = []struct{ prefix, what, advice string }{
	{"O", "object", "its elements are pickled Python values, as for rows of unequal length; save a rectangular array of numbers"},
	{"U", "string", "convert it to numbers"},
	{"S", "string", "convert it to numbers"},
	{"V", "raw-bytes (void)", "convert it with astype"},
	{"c", "complex", "save the real and imaginary parts as floats"},
	{"M", "datetime", "convert it with astype('int64')"},
	{"m", "timedelta", "convert it with astype('int64')"},
	{"f2", "float16", "convert it with astype('float32')"},
	{"f1", "long double", "convert it with astype('float64')"},
}

func parseDescr(descr string) (t elem.Type, swapped bool, err error) {
	code := descr
	if strings.IndexAny(descr, "<>|=") == 0 {
		code = descr[1:]
	}
	if i := slices.IndexFunc(types, func(t elem.Type) bool { return typeCode(t) == code }); i >= 0 {
		foreign := descr[0] == '<' && cpu.IsBigEndian || descr[0] == '>' && !cpu.IsBigEndian
		return types[i], foreign && types[i].Size() > 1, nil
	}
	for _, u := range unsupported {
		if strings.HasPrefix(code, u.prefix) {
			return 0, false, fmt.Errorf("%s arrays (dtype %.20q) are not supported: %s", u.what, descr, u.advice)
		}
	}
	return 0, false, fmt.Errorf("dtype %.20q is not supported; bool, integers, float32 and float64 are", descr)
}

// encodeHeader returns a version 1.0 header, which has room for any valid h.
func encodeHeader(h Header) []byte {
	order := '<'
	if h.DType.Size() == 1 {
		order = '|'
	} else if cpu.IsBigEndian {
		order = '>'
	}
	text := fmt.Sprintf("{'descr': '%c%s', 'fortran_order': False, 'shape': %s, }", order, typeCode(h.DType), tuple(h.Shape))
	b := []byte(Magic + "\x01\x00")
	text += strings.Repeat(" ", dataAlignment-1-(len(b)+2+len(text))%dataAlignment) + "\n"
	return append(binary.LittleEndian.AppendUint16(b, uint16(len(text))), text...)
}
