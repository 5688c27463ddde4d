# With a key, an order has one row. With a version, a late event never overwrites a newer one.
type: object
x-key: id
x-version: updated_at
required: [id, updated_at, email]
properties:
  id: {type: string}
  updated_at: {type: string, format: date-time}
  email: {type: string, format: email}
  total: {type: number, minimum: 0}
