type: object
x-key: [order_id, sku]
properties:
  order_id: {type: string}
  sku: {type: string}
  quantity: {type: integer, minimum: 1}
