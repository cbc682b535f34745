package sched

import "math"

const (
	outlet    = 0 // the node that all flow goes to
	unlimited = math.MaxInt / 2
)

// network finds a minimum cut, by filling the shortest open paths to its outlet.
type network struct {
	pipes   []pipe  // each is next to its reverse, whose room is the flow
	leaving [][]int // the pipes of each node
	// cutOff marks the nodes that a drained one still reaches. None of them reaches the outlet.
	cutOff []bool
}

type pipe struct{ to, room int }

func newNetwork(nodes int) *network {
	return &network{leaving: make([][]int, nodes), cutOff: make([]bool, nodes)}
}

func (n *network) connect(from, to, room int) {
	n.leaving[from], n.leaving[to] = append(n.leaving[from], len(n.pipes)), append(n.leaving[to], len(n.pipes)+1)
	n.pipes = append(n.pipes, pipe{to, room}, pipe{from, 0})
}

// drain sends all that it can from a node to the outlet.
func (n *network) drain(start int) {
	for !n.cutOff[start] {
		arrivals := n.explore(start)
		if _, open := arrivals[outlet]; !open {
			for node := range arrivals {
				n.cutOff[node] = true
			}
			return
		}
		var path []int
		flow := unlimited
		for node := outlet; node != start; node = n.pipes[arrivals[node]^1].to {
			path, flow = append(path, arrivals[node]), min(flow, n.pipes[arrivals[node]].room)
		}
		for _, p := range path {
			n.pipes[p].room -= flow
			n.pipes[p^1].room += flow
		}
	}
}

// explore returns the pipe by which it has come to each node, nearest first, until it is at the outlet.
func (n *network) explore(start int) map[int]int {
	arrivals := map[int]int{start: -1}
	for queue := []int{start}; len(queue) > 0; queue = queue[1:] {
		for _, p := range n.leaving[queue[0]] {
			to := n.pipes[p].to
			if _, seen := arrivals[to]; seen || n.pipes[p].room == 0 || n.cutOff[to] {
				continue
			}
			if arrivals[to], queue = p, append(queue, to); to == outlet {
				return arrivals
			}
		}
	}
	return arrivals
}
