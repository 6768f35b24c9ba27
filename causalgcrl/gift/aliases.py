"""What `causalgcrl.gift` also offers from `causalgcrl.policies`, without importing torch."""

from causalgcrl.policies.saving import load_policy as load_policy
