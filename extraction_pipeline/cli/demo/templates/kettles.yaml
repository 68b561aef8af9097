# Two example records teach the selectors. No model is needed, then or after a redesign.
urls: [{{ origin }}/kettles]
records: many
key: [name]
fields:
  name: {type: text, required: true}
  price: {type: price, gt: 0}
  in_stock: {type: boolean}
  gtin: {type: text}
examples:
  - url: {{ origin }}/kettles
    values: {name: Steel Kettle, price: 24.90, in_stock: In stock, gtin: "9521000000117"}
  - url: {{ origin }}/kettles
    values: {name: Copper Kettle, price: 89.00, in_stock: Out of stock, gtin: "9521000000339"}
fetch: {render: never, delay: 0}
