package cuda

import (
	"context"
	"testing"
	"time"

	"github.com/gorgems/gorgems/internal/errs"
	"github.com/gorgems/gorgems/internal/launcher"
)

func TestJoinSaysWhatHasGoneWrong(t *testing.T) {
	here, there := launcher.Place{Rank: 1, Size: 2, Address: "127.0.0.1:7001", OnOneMachine: true}, launcher.Place{Size: 2, Address: "head:7001"}
	for words, c := range map[string]struct {
		installation
		launcher.Place
	}{
		"wheel nvidia-nccl-cu13":    {installation{without: "nccl"}, here},
		"at 127.0.0.1:7001 on lo":   {with("ncclCommInitRankScalable=2", "NCCL_SOCKET_IFNAME=eth0", "NCCL_COMM_ID=0.0.0.0:1"), here},
		"at head:7001 on eth0":      {with("ncclCommInitRankScalable=2", "NCCL_SOCKET_IFNAME=eth0"), there},
		"2 ranks have come within ": {with("JOIN_MICROS=60000000"), here},
		"there is no GPU 2":         {with(), launcher.Place{LocalRank: 2, Size: 4}},
	} {
		t.Run(words, func(t *testing.T) {
			c.run(t, func(t *testing.T) {
				_, err := Join(context.Background(), c.Place, time.Second)
				refused(t, err, errs.ErrDevice, words)
			})
		})
	}
}

func TestAWorldOfOneNeedsNoNCCL(t *testing.T) {
	installation{without: "nccl"}.run(t, func(t *testing.T) {
		d, err := Join(context.Background(), launcher.Place{Size: 1}, time.Second)
		if must(t, err); d.World() != nil {
			t.Error("it has other ranks")
		}
	})
}

func TestABrokenConnectionEndsTheWorld(t *testing.T) {
	with("BROKEN=6", "WAIT_MICROS=400000").run(t, func(t *testing.T) {
		d, err := Join(context.Background(), launcher.Place{Size: 2, Address: "127.0.0.1:7001", OnOneMachine: true}, time.Minute)
		must(t, err)
		for range 2 {
			_, err = d.World().Average(1)
			refused(t, err, errs.ErrDevice, "the connection to another rank has broken")
		}
	})
}
