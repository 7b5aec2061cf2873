"""Dense registration of a set to its evolving mean, split as ITK splits a registration.

The transform is `transforms.warp.Warp`. A metric (`search`, `difference`) turns an image into a pull on
each node, the `regulariser` resists it, the `optimiser` balances the two, and `driver` runs the `levels`.
"""
