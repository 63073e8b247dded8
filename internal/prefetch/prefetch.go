// Package prefetch asks for cache lines ahead of their use.
package prefetch
