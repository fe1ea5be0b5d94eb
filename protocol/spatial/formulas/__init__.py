"""The formulas of `protocol.spatial`, each written once for both numpy arrays and compiled kernels.

A vector or quaternion is a tuple of components, each of which is a float or an array. Any other sequence of components,
such as an array of shape (3, n), is accepted as an argument outside kernels. A formula has no `if`, since that cannot
act on arrays and would keep a kernel's loop from being vectorised: it calls `select`.
"""
