# yaml-language-server: $schema=source.schema.json
#
# An example that runs offline. Try `extraction-pipeline run`, edit a price in
# pages/books-1.html, run again, and see it in `extraction-pipeline changes`.

# Addresses, or saved files. A relative path starts at this folder.
urls: [pages/books-*.html]

# Each page lists many records, and the ISBN says which book is which.
records: many
key: [isbn]

fields:
  isbn: {type: text}
  title: {type: text, required: true}
  author: {type: text}
  price: {type: price, gt: 0, description: what a buyer pays today}
  in_stock: {type: boolean}
  tags: {type: text, many: true, css: .tag}  # a selector of your own is optional

# Two records, typed as the page shows them, teach the selectors for every page like it.
# They are used once, and need no update when the page changes.
examples:
  - url: pages/books-1.html
    values:
      isbn: 9780000000019
      title: Pride and Prejudice
      author: Jane Austen
      price: 7.99
      in_stock: In stock
  - url: pages/books-1.html
    values:
      isbn: 9780000000026
      title: Moby-Dick
      author: Herman Melville
      price: 9.50
      in_stock: Out of stock

# Cron, in UTC. Schedules run while `extraction-pipeline ui` does.
schedule: "0 6 * * *"
