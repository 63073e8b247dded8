//go:build !linux

package rlimit

func fileBytes() int64             { return unlimited }
func memoryRoom() (int64, string)  { return unlimited, "" }
func taskRoom(int) (int64, string) { return unlimited, "" }
func stackBytes() int64            { return 0 }
func capArenas(int64) bool         { return false }
