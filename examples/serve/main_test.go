//go:build !cuda

package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/gorgems/gorgems/ops"
)

// start returns a function that posts to a server of the test's own.
func start(t *testing.T) func(body string) (status int, text []byte) {
	m := newModel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err = errors.Join(err, m.train()); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	ended, client := make(chan error), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	go func() { ended <- serve(ctx, listener, routes(ops.JIT(m.build, ops.Frozen()))) }()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return func(body string) (int, []byte) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+listener.Addr().String()+"/inside", strings.NewReader(body))
		response, err := client.Do(request)
		if err != nil {
			return 0, []byte(err.Error())
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return response.StatusCode, text
	}
}

// alternating has points that are inside and outside in turn.
func alternating(count int) string {
	points := make([]string, count)
	for i := range points {
		points[i] = []string{"[0.3, -0.2]", "[-1, 1.2]"}[i%2]
	}
	return `{"points": [` + strings.Join(points, ",") + "]}"
}

func TestRequestsOfDifferentSizesAreAnsweredAtOnce(t *testing.T) {
	post := start(t)
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for _, count := range []int{1 + client, 2, 40 + 3*client, mostPoints} {
				var got answer
				if status, text := post(alternating(count)); json.Unmarshal(text, &got) != nil || len(got.Inside) != count {
					t.Errorf("%d points give status %d: %s", count, status, text)
				}
				for i, p := range got.Inside {
					if want := float32(1 - i%2); max(p-want, want-p) > 0.05 {
						t.Errorf("point %d of %d is inside with a probability of %v", i, count, p)
					}
				}
			}
		})
	}
	clients.Wait()
}

func TestABadRequestIsRefusedAndTheNextIsAnswered(t *testing.T) {
	post := start(t)
	for body, want := range map[string]int{
		alternating(mostPoints + 1):                     http.StatusRequestEntityTooLarge,
		alternating(1) + strings.Repeat(" ", mostBytes): http.StatusRequestEntityTooLarge,
		"": 400, "{}": 400, `{"points": [[1]]}`: 400, `{"points": [[1, null]]}`: 400, `{"points": [[1, 3e38]]}`: 400, alternating(1) + "x": 400,
	} {
		if status, text := post(body); status != want {
			t.Errorf("%.30q gives status %d: %s", body, status, text)
		}
		if status, text := post(alternating(3)); status != http.StatusOK {
			t.Errorf("the next gives status %d: %s", status, text)
		}
	}
}
