package informer

// Residue returns the number of names that an informer remembers without listing them, or doubts.
func Residue[T Object](i *Informer[T]) int {
	u := i.SharedIndexInformer.(*shared).union
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.absent) + len(u.doubts)
}
