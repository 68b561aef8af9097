# A preset reads product pages with no examples.
urls:
{%- for product in products %}
  - {{ origin }}/kettles/{{ product.slug }}
{%- endfor %}
preset: product
fetch: {render: never, delay: 0}
