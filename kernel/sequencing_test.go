package kernel

import (
	"slices"
	"strings"
	"testing"
)

// An @ marks each draw that must be reported.
func TestUnsequencedDraws(t *testing.T) {
	const preamble = `#define U ff_uniform(&it)
#define DRAW(it) \
  ff_normal(it)
FF_FN double expo(ff_item *it, double mean) { if (mean > 0) { mean = 1; } return -mean * log(DRAW(it)); }
FF_FN double twice(ff_item *it) { double a = expo(it, 1); return a + expo(it, 1); }
FF_FN double plain(double expo) { return expo * expo; }
`
	for _, marked := range []string{
		"x = atan2(ff_uniform(&it), @ff_normal(&it));",
		"x = U - @U; y = plain(U) + plain(1);",
		"x = atan2(expo(&it, 1), @twice(&it));",
		"x = f(a ? U : 0, b ? @U : 0);",
		"x = (a && U) + (b || @DRAW(&it));",
		"y[(int)U] = @U;",
		"#define BOTH (U + @U)\nx = BOTH;",
		"x = U < 0.5 ? U : U; y = U && U;",
		"x = expo(&it, U); double a = U, b = U;",
		"if (U < a) b = U; for (a = U, b = U; U < 1; a = U) b = U; while (U < 1) a = U;",
	} {
		var want []int
		code := preamble + marked
		for strings.Contains(code, "@") {
			want = append(want, strings.Index(code, "@"))
			code = strings.Replace(code, "@", "", 1)
		}
		if got := unsequencedDraws(code, drawingNames(code)); !slices.Equal(got, want) {
			t.Errorf("%s: got offsets %v, want %v", marked, got, want)
		}
	}
}
