# An event pipeline that writes each order, and its items, in one commit.
kind: events
dedupe: id
writes:
  - dataset: orders
    when: type == 'order'
    fields:
      id: order.id
      updated_at: order.updated_at
      email: order.customer.email
      total: order.total
  - dataset: order-items
    when: type == 'order'
    each: order.items
    fields:
      order_id: order.id
      sku: sku
      quantity: quantity
