<allocations>
  <pool name="fast"><weight>3</weight></pool>
</allocations>
