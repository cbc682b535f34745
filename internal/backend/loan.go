package backend

import (
	"cmp"
	"errors"
	"slices"
)

// A stage lends the memory of its results until it runs again, so that they cost no allocation and no copy.

func (p *deviceSession) lend(st *stage, output int) (r *Resident, err error) {
	buffer := p.Outputs[output].Buffer
	if p.lendable[output] == nil {
		if p.lendable[output], err = p.alloc(p.Buffers[buffer].Bytes()); err != nil {
			return nil, err
		}
	}
	r = &Resident{device: p.device, spec: p.Buffers[buffer], borrowed: p.lendable[output], lender: st}
	p.at[buffer], st.loans = r.borrowed.at, append(st.loans, r)
	return r, nil
}

// prepareRecall gets memory for the tensors that outlast their loans, so that they lose nothing if there is none.
func (st *stage) prepareRecall() (err error) {
	for _, r := range st.loans {
		if err == nil && r.lender == st && r.lasting {
			err = r.reserve()
		}
	}
	return err
}

// recall takes back the memory that the stage has lent.
func (st *stage) recall() (err error) {
	for _, r := range st.loans {
		if r.lender == st {
			err = errors.Join(err, r.giveBack())
		}
	}
	st.loans = slices.Delete(st.loans, 0, len(st.loans))
	return err
}

// giveAway leaves their memory to the tensors that outlast the session, since there may be no room for a copy.
func (p *deviceSession) giveAway(st *stage) {
	for _, r := range st.loans {
		if i := slices.Index(p.blocks, r.borrowed); i >= 0 && r.lender == st && r.lasting && r.own == nil {
			r.own, r.borrowed, r.lender, p.blocks[i] = r.borrowed, nil, nil, nil
		}
	}
}

// giveBack ends a loan.
func (r *Resident) giveBack() error {
	from := r.borrowed
	if r.borrowed, r.lender = nil, nil; !r.lasting {
		r.gone = errLeft
		return nil
	}
	if r.gone = r.reserve(); r.gone == nil {
		r.gone = r.device.driver.Copy(r.own.at, from.at, r.spec.Bytes())
	}
	return r.gone
}

// Take is CopyFrom for a loan that nothing needs afterwards. If it can, it exchanges memory with the lender instead.
func (r *Resident) Take(loan *Resident) error {
	exchanged := false
	err := r.do(func(Driver) error {
		if loan.lender == nil || loan.device.Card != r.device.Card || loan.device.closed ||
			slices.ContainsFunc(loan.lender.loans, func(o *Resident) bool { return o != loan && o.borrowed == loan.borrowed }) {
			return nil
		}
		if _, err := r.writable(r.device); err != nil {
			return err
		}
		r.own.at, loan.borrowed.at, exchanged = loan.borrowed.at, r.own.at, true
		return loan.giveBack()
	})
	if err != nil || exchanged {
		return err
	}
	return r.CopyFrom(loan)
}

// addIfEitherIsZero reports whether it could add at no cost: a tensor of zeros takes what the other has on loan.
func (r *Resident) addIfEitherIsZero(loan *Resident) (done bool, err error) {
	err = r.do(func(Driver) error {
		if err := cmp.Or(r.usable(r.device), loan.usable(r.device)); err != nil {
			return err
		}
		if done = loan.zero; !done && r.zero && loan.lender != nil {
			done = true
			r.changed()
			r.zero, r.lasting, r.borrowed, r.lender = false, true, loan.borrowed, loan.lender
			r.lender.loans = append(r.lender.loans, r)
		}
		return nil
	})
	return done, err
}
