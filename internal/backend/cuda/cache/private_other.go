//go:build !unix

package cache

import "io/fs"

// private trusts the access list that the folder inherits, which permission bits do not show.
func private(fs.FileInfo) bool { return true }
