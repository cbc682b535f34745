//go:build !windows

package checkpoint

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/google/renameio/v2"
)

// replace writes a hidden file beside the path, and renames that once it is on disk.
func replace(path string, write func(io.Writer) error) error {
	removeAbandoned(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // what is left is removed later
	if err := write(file); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync() // some file systems cannot, and either file is whole
		folder.Close()
	}
	return nil
}

// removeAbandoned deletes the hidden files of saves that were killed, which may take gigabytes each.
func removeAbandoned(path string) {
	const idle = 10 * time.Minute // so that it is not another process's save
	hidden, err := regexp.Compile(`^\.` + regexp.QuoteMeta(filepath.Base(path)) + `\d{12,}$`)
	entries, _ := os.ReadDir(filepath.Dir(path))
	for i := 0; err == nil && i < len(entries); i++ {
		if !hidden.MatchString(entries[i].Name()) {
			continue
		}
		if info, err := entries[i].Info(); err == nil && time.Since(info.ModTime()) > idle {
			_ = os.Remove(filepath.Join(filepath.Dir(path), info.Name()))
		}
	}
}
