package generator_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fanfold/fanfold/generator"
)

func ExampleSlice() {
	g := generator.Slice([]int{1, 2, 3, 4, 5})
	for {
		batch, _, err := g.Next(context.Background(), 2) // A dispatcher does this.
		if err != nil {
			break
		}
		fmt.Println(batch)
	}
	// Output:
	// [1 2]
	// [3 4]
	// [5]
}

func ExampleColumns() {
	table, err := generator.NewTable(
		generator.NewColumn("position", []float64{0, 0, 1, 1, 2, 4}, 2),
		generator.NewColumn("material", []int32{7, 7, 9}, 1),
	)
	if err != nil {
		log.Fatal(err)
	}
	batch, _, err := generator.Columns(table).Next(context.Background(), 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(generator.Values[float64](batch, "position"))
	fmt.Println(generator.Values[int32](batch, "material"))
	// Output:
	// [0 0 1 1] <nil>
	// [7 7] <nil>
}
