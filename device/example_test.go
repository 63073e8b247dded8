package device_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/fanfold/fanfold/device"
)

// The same code runs on "cuda:0".
func Example() {
	ds, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer device.CloseAll(ds)
	s, err := ds[0].NewStream()
	if err != nil {
		log.Fatal(err)
	}
	b, err := device.Alloc[float64](ds[0], 4)
	if err != nil {
		log.Fatal(err)
	}
	middle, err := b.Slice(1, 3)
	if err != nil {
		log.Fatal(err)
	}

	result := make([]float64, 4)
	err = errors.Join(
		device.Fill(s, b, 0.5),
		device.Upload(s, middle, []float64{1, 2}),
		device.Download(s, result, b),
		s.Sync(context.Background()),
	)
	fmt.Println(result, err)
	fmt.Println(device.Upload(s, middle, result))
	// Output:
	// [0.5 1 2 0.5] <nil>
	// cpu: upload: wrong length: the source has 4 elements and the destination 2
}

func ExampleOpen() {
	ds, err := device.Open("cpu@3")
	defer device.CloseAll(ds)
	fmt.Println(ds, err)
	// Output: [cpu#0 cpu#1 cpu#2] <nil>
}
