package job

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fanfold/fanfold/internal/elem"
	"github.com/fanfold/fanfold/kernel"
)

// A scalar is the bits of one value of any dtype, in its low bytes.
type scalar uint64

func scalarAs[T kernel.Element](s scalar) T {
	var v T
	// Eight bytes hold every element, so this cannot fail.
	_, _ = binary.Decode(binary.LittleEndian.AppendUint64(nil, uint64(s)), binary.LittleEndian, &v)
	return v
}

var (
	decimalPattern = regexp.MustCompile(`^[-+]?(\d+(_\d+)*(\.(\d+(_\d+)*)?)?|\.\d+(_\d+)*)([eE][-+]?\d{1,3})?$`)
	hexPattern     = regexp.MustCompile(`^[-+]?0x[[:xdigit:]]+(_[[:xdigit:]]+)*$`)
	specialPattern = regexp.MustCompile(`(?i)^([-+]?\.?inf|\.?nan)$`)
)

// exactNumber reads 12, 1_000, 1e6, 0.5 or 0xff without rounding. A leading zero is not octal.
func exactNumber(text string) (*big.Rat, error) {
	const longest = 400
	if len(text) <= longest && (decimalPattern.MatchString(text) || hexPattern.MatchString(text)) {
		if r, ok := new(big.Rat).SetString(strings.ReplaceAll(text, "_", "")); ok {
			return r, nil
		}
	}
	if strings.Contains(text, ",") {
		return nil, fmt.Errorf("%.80q is not a number; use a point for decimals and _ between thousands", text)
	}
	return nil, fmt.Errorf("%.80q is not a number", text)
}

// wholeNumber reads an integer from lo to hi, and returns it in two's complement.
func wholeNumber(text string, lo int64, hi uint64) (uint64, error) {
	r, err := exactNumber(text)
	if err != nil {
		return 0, err
	}
	switch n := r.Num(); {
	case !r.IsInt():
		return 0, fmt.Errorf("%s is not a whole number", text)
	case n.Cmp(big.NewInt(lo)) < 0:
		return 0, fmt.Errorf("%s is too small; the least is %d", text, lo)
	case n.Cmp(new(big.Int).SetUint64(hi)) > 0:
		return 0, fmt.Errorf("%s is too large; the most is %d", text, hi)
	case n.Sign() < 0:
		return uint64(n.Int64()), nil
	default:
		return n.Uint64(), nil
	}
}

func parseCount(text string, lo, hi int) (int, error) {
	n, err := wholeNumber(text, int64(lo), uint64(hi))
	return int(n), err
}

func parseFloat(text string, dtype elem.Type) (float64, error) {
	if specialPattern.MatchString(text) {
		return strconv.ParseFloat(strings.Replace(text, ".", "", 1), 64)
	}
	if _, err := exactNumber(text); err != nil {
		return 0, err
	}
	digits := strings.ReplaceAll(text, "_", "")
	if hexPattern.MatchString(text) {
		digits += "p0"
	}
	x, err := strconv.ParseFloat(digits, 8*dtype.Size())
	if err != nil {
		return 0, fmt.Errorf("%s is too large for %s", text, dtype)
	}
	return x, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%.80q is neither true nor false", text)
}

func parseScalar(text string, dtype elem.Type) (scalar, error) {
	spare := 64 - 8*dtype.Size()
	switch dtype {
	case elem.Bool:
		if b, err := parseBool(text); !b {
			return 0, err
		}
		return 1, nil
	case elem.Float32:
		x, err := parseFloat(text, dtype)
		return scalar(math.Float32bits(float32(x))), err
	case elem.Float64:
		x, err := parseFloat(text, dtype)
		return scalar(math.Float64bits(x)), err
	case elem.Int8, elem.Int16, elem.Int32, elem.Int64:
		n, err := wholeNumber(text, int64(math.MinInt64)>>spare, uint64(math.MaxInt64)>>spare)
		return scalar(n), err
	default:
		n, err := wholeNumber(text, 0, uint64(math.MaxUint64)>>spare)
		return scalar(n), err
	}
}

const defaultCheckpoint = 30 * time.Second

// parseInterval reads the time between checkpoints, and returns 0 for none.
func parseInterval(text string, usual time.Duration) (time.Duration, error) {
	if on, err := parseBool(text); err == nil && (usual > 0 || !on) {
		if on {
			return usual, nil
		}
		return 0, nil
	}
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || d <= 0 {
		return 0, errors.New("give a time with its unit, such as 30s or 5m, or off")
	}
	return d, nil
}
