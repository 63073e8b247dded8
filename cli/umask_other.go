//go:build !unix

package cli

func keepOwnAccess() {}
