package team

// Unregister undoes a registration.
func Unregister(name string) {
	registered.Lock()
	defer registered.Unlock()
	delete(registered.registry, name)
}
