package cpu

import (
	"unsafe"

	"github.com/gorgems/gorgems/internal/expr"
	"github.com/gorgems/gorgems/kernels/internal/simd"
)

// stagingGap, in elements, keeps the rows of a transposed block from sharing cache sets.
const stagingGap = 16

// pass takes blocks through a program. A worker's grids say where the block is in each result and each operand.
type pass struct {
	k       *Map
	flat    bool // a block is one run
	stream  bool
	far     bool // a transposed operand is too large for the cache
	inPlace bool // so no element may be computed twice
}

// direct reports whether kernels can work on a grid where it is.
func (p *pass) direct(g grid, cols int) bool {
	return g.col <= 1 && (!p.flat || g.row == g.col*cols)
}

// runBlock takes the block in a worker's grids through its program.
func runBlock(w *worker, rows, cols int, far distance) error {
	if done, err := runWhereItLies(w, rows, cols, far); done {
		return err
	}
	p, gaps := pass{k: w.k, flat: true}, 0
	for _, g := range w.grids {
		if !p.direct(g, cols) {
			gaps++
		}
	}
	p.flat = rows > 1 && w.k.gathers(cols, gaps)
	return p.run(w, rows, cols)
}

// gathers reports whether rows are better copied into one run, given how many operands and results that would copy.
// Copying a row of a few hundred elements costs about as much as calling a kernel for it.
func (k *Map) gathers(cols, copied int) bool {
	return cols < shortRow || cols*copied <= shortRow*len(k.steps) && cols <= shortBlock/2
}

// run computes the block.
func (p *pass) run(w *worker, rows, cols int) error {
	k := p.k
	if len(k.steps) == 0 {
		p.copyBlock(w, rows, cols)
		return nil
	}
	copy(w.homes, w.grids)
	p.stage(w, rows, cols)
	if p.far && !p.flat && len(w.homes) == 1 && w.grids[0] == w.homes[0] {
		return p.runFar(w, rows, cols)
	}
	runs, length, stream := rows, cols, p.stream && w.grids[0] == w.homes[0]
	if stream {
		defer simd.Fence()
	}
	if p.flat {
		runs, length = 1, rows*cols
	}
	for row := p.single(w, runs, length, stream); row < runs; row++ {
		if err := p.evaluate(w, row, length, stream); err != nil {
			return err
		}
	}
	for i, home := range w.homes {
		if w.grids[i] != home {
			movers[k.sizes[i]].copy(home, w.grids[i], rows, cols)
		}
	}
	return nil
}

// runFar is run for rows that lie far apart, and are too short for the processor to fetch ahead by itself. Each row of
// the one result is computed in the cache and then streamed.
func (p *pass) runFar(w *worker, rows, cols int) error {
	const ahead = 2 // rows
	defer simd.Fence()
	size := p.k.sizes[0]
	w.grids[0] = grid{w.block.reserve(cols * size), 0, 1}
	for row := range rows {
		for i, g := range w.grids {
			if row+ahead < rows && g.col == 1 && g.row > cols+stagingGap {
				simd.Prefetch((*byte)(g.at(row+ahead, 0, p.k.sizes[i])), 0, 1, ceilDiv(cols*p.k.sizes[i], cacheLine), 0)
			}
		}
		if err := p.evaluate(w, row, cols, false); err != nil {
			return err
		}
		streamRow(w.homes[0].at(row, 0, size), w.grids[0].ptr, cols*size)
	}
	return nil
}

// copyBlock is run for a program whose results are all operands or constants.
func (p *pass) copyBlock(w *worker, rows, cols int) {
	program := p.k.program
	for i, r := range program.Results {
		src := grid{ptr: w.values[r].ptr}
		if in := &program.Code[r]; in.Kind == expr.Input {
			src = w.grids[len(w.homes)+int(in.Bits)]
		}
		if size := p.k.sizes[i]; p.far && src.col > 1 && w.grids[i].col == 1 {
			near := grid{w.block.reserve(rows * (cols + stagingGap) * size), cols + stagingGap, 1}
			gatherFar(near, src, rows, cols, size)
			streamRows(w.grids[i], near, rows, cols, size)
		} else if p.stream && src.col == 1 && w.grids[i].col == 1 {
			streamRows(w.grids[i], src, rows, cols, size)
		} else {
			movers[size].copy(w.grids[i], src, rows, cols)
		}
	}
}

// stage gives scratch space to each grid that is not direct, and fills it if that is an operand's.
func (p *pass) stage(w *worker, rows, cols int) {
	pitch := cols
	if !p.flat {
		pitch += stagingGap
	}
	for i, g := range w.grids {
		if size := p.k.sizes[i]; !p.direct(g, cols) {
			if w.grids[i] = (grid{w.staging(i, rows*pitch*size), pitch, 1}); i >= len(w.homes) && p.far {
				gatherFar(w.grids[i], g, rows, cols, size)
			} else if i >= len(w.homes) {
				movers[size].copy(w.grids[i], g, rows, cols)
			}
		}
	}
}

// single is evaluate for the commonest case, one binary vector kernel on rows of whole vectors, without its cost for
// each row. It returns how many runs it did.
func (p *pass) single(w *worker, runs, length int, stream bool) int {
	k := p.k
	s := &k.steps[0]
	if stream || p.inPlace || len(k.program.Code) != 3 || len(k.inputs) != 2 || len(w.homes) != 1 ||
		s.vector.Run == nil || length%s.vector.Lanes != 0 {
		return 0
	}
	// The two inputs are the first two instructions, in order.
	dst, a, b := w.grids[0], w.grids[1+s.args[0]], w.grids[1+s.args[1]]
	for row := range runs {
		if s.vector.Run((*byte)(dst.at(row, 0, s.size)), (*byte)(a.at(row, 0, s.argSize)), (*byte)(b.at(row, 0, s.argSize)),
			length, a.col, b.col, false) != 0 {
			return row
		}
	}
	return runs
}

// evaluate takes one run of a block through the program, tile by tile.
func (p *pass) evaluate(w *worker, row, length int, stream bool) error {
	k, c := p.k, &w.call
	for start, n := 0, 0; start < length; start += n {
		n = length - start
		for i, index := range k.inputs {
			g := &w.grids[len(w.homes)+i]
			w.values[index] = operand{g.at(row, start, k.sizes[len(w.homes)+i]), g.col}
		}
		for i := range k.steps {
			s := &k.steps[i]
			out := operand{ptr: unsafe.Pointer(&w.tiles[s.slot])}
			for arg, index := range s.args {
				c.src[arg] = w.values[index]
				out.step |= c.src[arg].step
			}
			// A value that is the same along the run is computed once. Only a run that needs scratch is cut to a tile.
			if out.step != 0 && (s.result < 0 || len(w.homes) > 1) {
				n = min(n, tileBytes/k.widest)
			}
			if out.step != 0 && s.result >= 0 {
				out.ptr = w.grids[s.result].at(row, start, s.size)
			}
			if stream && n < length-start {
				p.fetchNextTile(w, n, i)
			}
			c.dst, c.n = out.ptr, 1+(n-1)*out.step
			if err := s.run(c, stream && s.result >= 0 && c.n*s.size >= tileBytes); err != nil {
				return err
			}
			w.values[s.index] = out
		}
		p.completeResults(w, row, start, n)
	}
	return nil
}

// fetchNextTile starts to bring in a step's share of the operands' next n elements, so that memory works while the steps do.
func (p *pass) fetchNextTile(w *worker, n, step int) {
	for i, index := range p.k.inputs {
		bytes := n * p.k.sizes[len(w.homes)+i]
		lines := ceilDiv(bytes, cacheLine*len(p.k.steps))
		if v := w.values[index]; v.step == 1 {
			simd.Prefetch((*byte)(v.ptr), bytes+step*lines*cacheLine, 1, lines, 0)
		}
	}
}

// completeResults copies the results that no step has written in full.
func (p *pass) completeResults(w *worker, row, start, n int) {
	for i, r := range p.k.program.Results {
		size, value := p.k.sizes[i], w.values[r]
		if to := w.grids[i].at(row, start, size); to != value.ptr {
			movers[size].copy(grid{to, 0, 1}, grid{value.ptr, 0, value.step}, 1, n)
		}
	}
}
