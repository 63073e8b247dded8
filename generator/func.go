package generator

import "context"

// Func makes a generator of a function, which has the obligations of [WorkGenerator.Next].
// Its batches cannot be split; for that, write a type that is also a [Splitter].
func Func[I any](next func(ctx context.Context, n int) (work I, items int, err error)) WorkGenerator[I] {
	if next == nil {
		return invalid[I]("the function is nil")
	}
	return funcGenerator[I](next)
}

type funcGenerator[I any] func(context.Context, int) (I, int, error)

func (f funcGenerator[I]) Next(ctx context.Context, n int) (none I, _ int, _ error) {
	if n < 1 {
		return none, 0, badSize(n)
	}
	return f(ctx, n)
}
