package checkpoint

import (
	"io"
	"sync"

	"github.com/natefinch/atomic"
)

// replace writes a file beside the path, and renames that once it is on disk.
func replace(path string, write func(io.Writer) error) error {
	var writing sync.WaitGroup
	defer writing.Wait()
	from, to := io.Pipe()
	defer from.Close()
	writing.Go(func() { to.CloseWithError(write(to)) })
	return atomic.WriteFile(path, from)
}
