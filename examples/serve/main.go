// Command serve trains a classifier of points, and answers requests for it on loopback until Ctrl-C.
//
//	go run ./examples/serve
//	curl -d '{"points": [[0, 0.5], [1, 1]]}' 127.0.0.1:8080/inside
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/gorgems/gorgems/cudaops"
	"github.com/gorgems/gorgems/ops"
)

func main() {
	port := flag.Int("port", 8080, "the port on 127.0.0.1, or 0 for any")
	onGPU := flag.Bool("gpu", false, "predict on GPU 0")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*port, *onGPU); err != nil {
		log.Fatal(err)
	}
}

func run(port int, onGPU bool) error {
	opts := []ops.Option{ops.Frozen()}
	if onGPU {
		gpu, err := cudaops.Open(0)
		if err != nil {
			return err
		}
		defer gpu.Close()
		opts = append(opts, ops.On(gpu))
	}
	m := newModel()
	if err := m.train(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return err
	}
	log.Printf("serving POST http://%v/inside", listener.Addr())
	return serve(ctx, listener, routes(ops.JIT(m.build, opts...)))
}

const timeout = 10 * time.Second

// serve lets the requests that have begun finish when the context ends.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: http.TimeoutHandler(handler, timeout, "the request took too long"), ReadTimeout: timeout}
	closed := make(chan error, 1)
	context.AfterFunc(ctx, func() { closed <- server.Shutdown(context.WithoutCancel(ctx)) })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-closed
}
