# A contract: JSON Schema for one row.
type: object
required: [email, name]
properties:
  email: {type: string, format: email}
  name: {type: string, maxLength: 200}
  phone: {type: string}
  seats: {type: integer, minimum: 1}
  start: {type: string, format: date}
  topics: {type: array, items: {enum: [compare, repair, replication]}}
  newsletter: {type: boolean}
