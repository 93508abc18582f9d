"""A contract engine as the warehouse of a site."""


def configure(site, engine, **settings):
    arguments = engine.settings().driver_arguments()
    site.configure(warehouses=[{"platform": engine.engine, "url": engine.url, "connect_args": arguments}], **settings)
