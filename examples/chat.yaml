# Turns each support conversation into a lead.
kind: conversations
writes:
  - dataset: leads
    fields:
      email: first_email(messages)
      phone: first_phone(messages)
      name: visitor.name
