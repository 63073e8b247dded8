package main

func Example() {
	main()
	// Output: 3.141592654
}
