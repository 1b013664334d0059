"""These modules define views, which transform training images but keep the objects they show."""
