// Package memo is the one kind of cache that the module keeps in memory: bounded, and safe for concurrent use.
package memo

import lru "github.com/hashicorp/golang-lru/v2"

// Memo holds the values that were used last.
type Memo[K comparable, V any] struct{ *lru.Cache[K, V] }

// New returns a Memo of at most so many values.
func New[K comparable, V any](most int) Memo[K, V] {
	cache, _ := lru.New[K, V](max(most, 1)) // it fails only on a size below 1
	return Memo[K, V]{cache}
}

// Get returns a key's value, and first builds it if there is none. Two goroutines may both build it.
func (m Memo[K, V]) Get(key K, build func() V) V {
	v, ok := m.Cache.Get(key)
	if !ok {
		v = build()
		m.Add(key, v)
	}
	return v
}
