package distribute

// Transport says what carried the last Finish.
func (d *Dispatcher[I, O]) Transport() string { return d.group.Transport() }
