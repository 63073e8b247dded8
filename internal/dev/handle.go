package dev

// Sealed is the part of device.Device that only a Ref provides.
type Sealed interface{ device() *Device }

// A Ref makes the type that embeds it Sealed.
type Ref struct{ to *Device }

// RefTo returns a Ref for which Of gives d.
func RefTo(d *Device) Ref { return Ref{d} }

func (r Ref) device() *Device { return r.to }

// Of returns the device behind a device.Device, which may be a user's type that embeds one.
func Of(s Sealed) *Device { return s.device() }

// A Handle is a device.Device, for machinery that must give the caller's own value back.
type Handle interface {
	Sealed
	String() string
	Cores() int
	Err() error
}
